"""What a network is for. Each task has a folder, and ``table.py`` lists them."""
