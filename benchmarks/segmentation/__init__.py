"""The STC loss and the segmenters."""
