"""Networks that take their neuron as an argument, and their files."""
