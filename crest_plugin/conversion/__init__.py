"""Rewriting a model with few-spikes neurons."""
