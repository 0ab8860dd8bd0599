"""Pictures and animations of events, and of what was found in them."""
