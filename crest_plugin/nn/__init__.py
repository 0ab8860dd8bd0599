"""The neuron, and its execution on real spikes."""
