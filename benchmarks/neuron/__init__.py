"""The few-spikes neuron: alone, in networks, in the hosts, and on real spikes."""
