"""Neurons and losses side by side, each through ``crest.compare``."""
