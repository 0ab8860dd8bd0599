"""The speed of MESTOR, and the scale of its channels."""
