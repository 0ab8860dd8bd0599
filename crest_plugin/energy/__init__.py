"""Counting a model's operations, and what they cost."""
