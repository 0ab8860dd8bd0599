"""Recordings from files, as structured arrays."""
