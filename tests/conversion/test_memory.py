"""A converted model against the host's own neurons, over time."""

import pytest
import snntorch as snn
import torch
from snntorch import surrogate as snn_surrogate
from spikingjelly.activation_based import functional, neuron, surrogate
from torch import nn

import crest_plugin as crest
from tests.hosts.test_memory import assert_same
from tests.nn.test_memory import currents

NODES = {
    "IF": lambda: neuron.IFNode(v_threshold=1.5, v_reset=-0.2),
    "LIF": lambda: neuron.LIFNode(3.0, False, 0.8, None, surrogate.ATan(), True),
    "PLIF": lambda: neuron.ParametricLIFNode(2.5, v_threshold=0.5),
}
if hasattr(neuron, "SimpleLIFNode"):  # not in 0.0.0.0.14
    NODES |= {
        "SimpleIF": neuron.SimpleIFNode,
        "SimpleLIF": lambda: neuron.SimpleLIFNode(2.0, False),
    }
SNNTORCH = {
    "Leaky": lambda: snn.Leaky(0.9),
    "learnt Leaky": lambda: snn.Leaky(
        torch.linspace(0.1, 0.9, 9), 0.7, learn_beta=True, learn_threshold=True
    ),
    "Leaky to zero": lambda: snn.Leaky(0.8, reset_mechanism="zero", graded_spikes_factor=0.5),
    "Lapicque": lambda: snn.Lapicque(beta=0.6),
    "Lapicque by R and C": lambda: snn.Lapicque(R=5, C=1e-3, time_step=1e-3, learn_threshold=True),
    "Synaptic": lambda: snn.Synaptic(0.5, 0.6, 2.0, snn_surrogate.fast_sigmoid(5)),
    "learnt Synaptic": lambda: snn.Synaptic(
        torch.linspace(-0.1, 0.7, 9), 0.5, learn_alpha=True, learn_beta=True, reset_delay=False
    ),
}


@pytest.mark.parametrize("merged", [1, 3])
@pytest.mark.parametrize("step_mode", ["s", "m"])
@pytest.mark.parametrize("name", NODES)
def test_a_node_keeps_its_spikes_potential_and_gradients(name, step_mode, merged):
    theirs, x = NODES[name]().double(), currents(12, 4, 9)
    functional.set_step_mode(theirs, step_mode)
    ours = crest.convert(theirs, merge_steps=merged)
    assert isinstance(ours, crest.FSN)

    def run(node, steps):
        return node(steps) if step_mode == "m" else torch.stack([node(step) for step in steps])

    spikes = run(theirs, x.repeat_interleave(merged, 0)).unflatten(0, (-1, merged)).mean(1)
    inputs = [x, *ours.parameters()], [x, *theirs.parameters()]
    assert_same([run(ours, x), ours.v], [spikes, theirs.v], *inputs)


@pytest.mark.parametrize("name", SNNTORCH)
def test_an_snntorch_neuron_keeps_its_spikes_states_and_gradients(name):
    theirs, x = SNNTORCH[name]().double(), currents(12, 4, 9)
    ours = crest.convert(theirs)
    assert isinstance(ours, crest.FSN)

    def run(layer):
        states, spikes = layer.reset_mem(), []
        states = states if isinstance(states, tuple) else [states]
        for step in x:
            spike, *states = layer(step, *states)
            spikes.append(spike)
        return [torch.stack(spikes), *states]

    inputs = [x, *ours.parameters()], [x, *theirs.parameters()]
    assert_same(run(ours), run(theirs), *inputs, 1e-5)  # its spikes are float32
