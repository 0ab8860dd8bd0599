"""MESTOR, and augmentation of its frames."""
