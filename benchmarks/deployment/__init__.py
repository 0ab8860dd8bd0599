"""Trained models in use: exports, commands, readers and start-up."""
