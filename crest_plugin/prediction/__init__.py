"""Running a trained model over a recording, and writing what it finds."""
