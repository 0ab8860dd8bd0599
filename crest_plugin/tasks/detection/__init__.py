"""Boxes at the end of each window of events."""
