"""Stacks of layers that take their neuron as an argument."""
