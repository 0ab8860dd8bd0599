import pytest
import snntorch
import torch
from spikingjelly.activation_based import layer, neuron, surrogate
from torch import nn
from torch.nn import functional

import crest_plugin as crest

AC, MAC = 0.9e-9, 4.6e-9


def linear(before, after, weight, kind=nn.Linear):
    synapses = kind(before, after, bias=False)
    nn.init.constant_(synapses.weight, weight)
    return synapses


def coder():
    return crest.FSN(steps=2, alpha=4.0)  # its level is its input


class Looped(nn.Sequential):
    def forward(self, x):
        return sum(nn.Sequential.forward(self, x) for _ in range(3))


def assert_split(report, first, synapses, neurons, spikes):
    split = (report.first_layer_mj, report.other_synapses_mj, report.neurons_mj)
    assert split == pytest.approx((first, synapses, neurons), rel=1e-12, abs=0)
    assert split[0] + split[1] + split[2] == report.energy_mj
    assert report.energy_mj == pytest.approx(sum(one.energy_mj for one in report.layers), abs=1e-20)
    assert report.spikes == spikes


def test_an_fsn_network_pays_for_its_coding_in_the_first_layer():
    net = nn.Sequential(coder(), linear(2, 4, 0.75), coder(), linear(4, 5, 1.0))
    report = crest.profile(net, [torch.tensor([[1.0, 3.0]])] * 2)  # 3 spikes, then level 3
    assert_split(report, (2 * 2 + 3 * 4) * AC, 8 * 5 * AC, 4 * 2 * AC, 8)
    assert "First layer with input coding" in str(report)
    assert "8 spikes after the first layer" in str(report)


def test_a_first_layer_that_gets_no_spike_is_still_the_first():
    net = nn.Sequential(coder(), nn.Linear(2, 4), coder(), linear(4, 5, 1.0))
    nn.init.ones_(net[1].bias)
    assert_split(crest.profile(net, torch.zeros(3, 2)), 2 * 2 * AC, 4 * 5 * AC, 4 * 2 * AC, 4)


def test_one_neuron_may_code_the_input_and_be_hidden_too():
    shared = coder()
    net = Looped(shared, linear(2, 4, 0.75), shared, linear(4, 5, 0.1), shared)
    report = crest.profile(net, torch.tensor([[1.0, 3.0]]))
    sums = report.other_additions * AC
    assert_split(report, 3 * 16 * AC, 3 * 40 * AC + sums, 3 * 9 * 2 * AC, 3 * (8 + 5))


def test_a_multi_step_lif_network():
    first, last = linear(2, 4, 2.0, layer.Linear), linear(4, 5, 1.0, layer.Linear)
    net = nn.Sequential(first, neuron.LIFNode(step_mode="m"), last)
    report = crest.profile(net, torch.full((3, 7, 2), 0.75))  # every neuron fires at each step
    assert_split(report, 3 * 8 * MAC, 12 * 5 * AC, 12 * MAC, 12)


@pytest.mark.parametrize(
    "lif", [neuron.LIFNode, lambda: snntorch.Leaky(0.5, init_hidden=True)], ids=["sj", "snntorch"]
)
def test_a_looped_lif_network_with_lif_coding(lif):
    net = Looped(lif(), linear(2, 4, 2.0), lif(), linear(4, 5, 1.0))
    report = crest.profile(net, torch.full((7, 2), 3.0))
    sums = report.other_additions * AC
    assert_split(report, 3 * (2 * MAC + 8 * AC), 12 * 5 * AC + sums, 12 * MAC, 12)


@pytest.mark.skipif(not hasattr(neuron, "ILIFNode"), reason="needs SpikingJelly 2")
def test_an_integer_lif_network():
    node = neuron.ILIFNode(surrogate_function=surrogate.MultiLevelSpikeCount(4))
    net = nn.Sequential(linear(2, 4, 2.0), node, linear(4, 5, 1.0))
    assert_split(crest.profile(net, torch.full((7, 2), 0.75)), 8 * MAC, 12 * 5 * AC, 4 * MAC, 12)


def test_a_relu_network_has_no_spikes_and_its_pooling_is_other_work():
    net = nn.Sequential(nn.Conv2d(1, 2, 1), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(2, 3, 1))
    nn.init.constant_(net[0].bias, 2.0)
    assert_split(crest.profile(net, torch.rand(2, 1, 4, 4)), 32 * MAC, 32 * AC + 24 * MAC, 0, 0)


@pytest.mark.parametrize("stored", [nn.Parameter, nn.Buffer])
@pytest.mark.parametrize(
    "product",
    [
        lambda x, weight: functional.conv2d(x, 2 * weight[..., None, None]),
        lambda x, weight: torch.einsum("bihw,oi->bohw", x, weight),
    ],
    ids=["conv2d", "einsum"],
)
def test_only_the_first_weight_of_a_module_with_several(product, stored):
    class Functional(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = stored(torch.randn(4, 2)), stored(torch.randn(5, 4))

        def forward(self, x):
            return [product(product(x, self.first), self.second) for _ in range(3)]

    report = crest.profile(Functional(), torch.rand(2, 2, 1, 1))
    assert_split(report, 3 * 8 * MAC, 3 * 20 * MAC, 0, 0)


@pytest.mark.parametrize("kind", ["fsn", "lif"])
def test_all_taps_of_a_sparse_stem_are_the_first_layer(kind):
    net = crest.create_model("ev-spsegnet", neuron=kind, in_channels=2, widths=[4, 4])
    coords = functional.pad(torch.randint(4, (60, 3)), (1, 0))
    report = crest.profile(net, torch.cat([coords, torch.rand(60, 2)], 1))
    stem = [one.energy_mj for one in report.layers if one.name.startswith("stem.")]
    assert 0 < report.first_layer_mj == pytest.approx(sum(stem), abs=1e-18)
