"""A network with all that is needed to use it: preprocessing, classes and task."""
