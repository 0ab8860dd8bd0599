"""MESTOR: events to one frame, for a sample or for a batch on any device."""
