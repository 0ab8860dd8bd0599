"""Each private part of a host still does what the package takes it to do."""

import copy
from contextlib import ExitStack

import pytest
import snntorch
import torch
from snntorch import utils
from spikingjelly.activation_based import layer, neuron
from torch import nn

from crest_plugin.inspection import snntorch_internals, spikingjelly_internals


def test_the_neurons_lie_in_the_named_packages():
    assert neuron.BaseNode.__module__.startswith(spikingjelly_internals.NEURON_PACKAGE)
    assert snntorch.SpikingNeuron.__module__.startswith(snntorch_internals.NEURON_PACKAGE)


def test_spikingjelly_step_modes():
    modules = [
        neuron.IFNode(),
        neuron.IFNode(step_mode="m"),
        layer.Flatten(step_mode="m"),
        nn.ReLU(),
    ]
    assert list(map(spikingjelly_internals.step_mode, modules)) == ["s", "m", "m", None]


@pytest.mark.parametrize(
    ("host", "build", "potential"),
    [
        (spikingjelly_internals, neuron.IFNode, "v"),
        (snntorch_internals, lambda: snntorch.Leaky(beta=1.0, init_hidden=True), "mem"),
    ],
)
def test_a_neuron_is_reset_and_gets_its_state_back(host, build, potential):
    node = build()
    assert (host.has_state(node), host.has_state(nn.BatchNorm1d(1))) == (True, False)
    node(torch.tensor([0.5]))
    with ExitStack() as undo:
        host.reset_until(undo, node)
        node(torch.tensor([0.125]))
        assert getattr(node, potential) == 0.125
    node(torch.tensor([0.25]))
    assert getattr(node, potential) == 0.75


def test_snntorch_resets_a_copy_once_it_is_enlisted():
    net = copy.deepcopy(nn.Sequential(snntorch.Leaky(beta=1.0, init_hidden=True)))
    net(torch.tensor([0.5]))
    snntorch_internals.enlist(net[0])
    utils.reset(net)
    assert net[0].mem.tolist() == [0]
