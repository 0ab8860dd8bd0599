"""The whole story on simulated events."""
