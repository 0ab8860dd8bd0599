"""Small networks of each neuron with memory, and the neurons as slow loops over single numbers."""

import math

import torch
from spikingjelly.activation_based import functional, layer
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike, SynapticFewSpike
from crest_plugin.spikingjelly import FSNode

# Each takes one step a call, and returns its value alone.
NEURONS = {
    "graded": lambda: crest.FSN(3, 2.3, decay=0.7, subtract=True),
    "graded, learnt": lambda: crest.FSN(
        4, decay=[0.5, 0.6, 0.8, 0.9], learn_decay=True, learn_alpha=True, scale_input=True
    ),
    "LIFNode": lambda: FSNode(tau=2.5, v_threshold=0.4, v_reset=-0.2),
    "merged PLIF": lambda: FSNode(init_tau=3.0, v_threshold=0.3, v_reset=None, merge_steps=5),
    "Leaky": lambda: FewSpike(0.8, 0.7, init_hidden=True),
    "merged Leaky": lambda: FewSpike(0.8, 0.7, init_hidden=True, merge_steps=3, steps=4),
    "Leaky, reset at once": lambda: FewSpike(
        0.8, init_hidden=True, reset_mechanism="zero", reset_delay=False, merge_steps=3
    ),
    "Synaptic": lambda: SynapticFewSpike(1, torch.tensor(0.6), beta=0.8, init_hidden=True),
}
MULTI_STEP = ["graded", "graded, learnt", "LIFNode", "merged PLIF"]
CASES = [(name, "s") for name in NEURONS] + [(name, "m") for name in MULTI_STEP]


def network(neuron, step_mode="s", readout=()):
    """For steps of ``[N, 2, 8, 8]``. Its weights are large enough for each layer to fire."""
    net = nn.Sequential(
        *(layer.Conv2d(2, 4, 3, padding=1), neuron(), layer.MaxPool2d(2)),
        *(layer.Conv2d(4, 4, 3), neuron(), layer.Flatten(), layer.Linear(16, 3), *readout),
    )
    with torch.no_grad():
        net[3].weight *= 4
    functional.set_step_mode(net, step_mode)
    net.takes_sequences = step_mode == "m"
    return net.eval()


def event_counts(steps=6, samples=3):
    return torch.poisson(torch.full((steps, samples, 2, 8, 8), 0.7))


class AllSteps(nn.Module):
    """The outputs ``[T, N, ...]`` of a ``network``, in either step mode."""

    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, frames):
        if getattr(self.net, "takes_sequences", False):
            return self.net(frames)
        return torch.stack([self.net(frame) for frame in frames])


def from_rest(net, frames):
    crest.reset(net)
    return AllSteps(net)(frames)


def slow_levels(currents, decay, threshold, top, merged=1):
    """The levels ``[T, ...]`` of a neuron that subtracts what it sent, number by number."""
    levels = []
    for sequence in currents.flatten(1).T.tolist():
        potential, totals = 0.0, []
        for current in sequence:
            totals.append(0)
            for _ in range(merged):
                potential = decay * potential + current
                level = min(max(math.floor(potential / threshold), 0), top)
                potential -= level * threshold
                totals[-1] += level
        levels.append(totals)
    return torch.tensor(levels).T.reshape(currents.shape)


def count_of_bits(levels):
    return sum(level.bit_count() for level in levels.flatten().tolist())


SUBTRACTING = {"tau": 4.0, "decay_input": False, "v_reset": None, "v_threshold": 0.8}
# name: (a function of the step mode, K, the arguments of slow_levels)
SLOW = {
    "graded": (
        lambda mode: crest.FSN(3, 2.0, decay=0.75, subtract=True, step_mode=mode),
        3,
        (0.75, 0.25, 7, 1),
    ),
    "one level": (lambda mode: FSNode(**SUBTRACTING, step_mode=mode), 1, (0.75, 0.8, 1, 1)),
    "merged": (
        lambda mode: FSNode(**SUBTRACTING, merge_steps=5, step_mode=mode),
        3,
        (0.75, 0.8, 1, 5),
    ),
    "merged, more bits": (
        lambda mode: FSNode(4, **SUBTRACTING, merge_steps=6, step_mode=mode),
        4,
        (0.75, 0.8, 2, 6),
    ),
}


def alone(neuron, step_mode, *after):
    net = nn.Sequential(neuron, *after).double()
    net.takes_sequences = step_mode == "m"
    return AllSteps(net)
