"""Whole training runs: what they cost, and what they reach."""
