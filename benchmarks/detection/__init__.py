"""ST-IoU and the detectors."""
