"""The papers' losses, and the detector's."""
