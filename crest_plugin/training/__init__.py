"""The training loop, recipes, hardware and run folders. It knows no task by name."""
