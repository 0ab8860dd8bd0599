"""Models that read, call, subclass or bypass their neurons in ways of their own."""

import copy

import pytest
import snntorch as snn
import torch
from spikingjelly.activation_based import neuron
from torch import nn
from torch.nn import functional as F

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import Wired

TRANSFORMER = {"d_model": 8, "nhead": 2, "dim_feedforward": 16, "batch_first": True}


@pytest.mark.parametrize("stacked", [False, True])
def test_an_encoder_layer_runs_its_neuron_without_gradients_too(stacked):
    layer = nn.TransformerEncoderLayer(**TRANSFORMER, activation=nn.ReLU()).eval()
    converted = crest.convert(nn.TransformerEncoder(layer, 1).eval() if stacked else layer, steps=2)
    by_hand = nn.TransformerEncoderLayer(**TRANSFORMER, activation=crest.FSN(2)).eval()
    by_hand.load_state_dict(layer.state_dict())
    x, padding = torch.randn(2, 5, 8), torch.arange(5) >= torch.tensor([[5], [3]])
    expected = by_hand(x, src_key_padding_mask=padding)
    with torch.no_grad():
        torch.testing.assert_close(converted(x, src_key_padding_mask=padding), expected)


def test_a_decoder_layer_keeps_its_neuron_when_copied():
    layer = nn.TransformerDecoderLayer(**TRANSFORMER, activation=nn.ReLU()).eval()
    by_hand = nn.TransformerDecoderLayer(**TRANSFORMER, activation=crest.FSN(2)).eval()
    by_hand.load_state_dict(layer.state_dict())
    converted, x = crest.convert(layer, steps=2), torch.randn(2, 5, 8)
    for model in (converted, copy.deepcopy(converted)):
        torch.testing.assert_close(model(x, x), by_hand(x, x))


@pytest.mark.parametrize(
    ("build", "state", "last_step"),
    [
        (neuron.LIFNode, "v", ...),
        (lambda: neuron.IFNode(step_mode="m"), "v", -1),
        (lambda: snn.Leaky(0.9, init_hidden=True), "mem", ...),
    ],
)
def test_a_model_that_returns_a_potential(build, state, last_step):
    def wiring(net, x):
        net.lif(net.fc(x))
        return getattr(net.lif, state)

    model, x = Wired(wiring, fc=nn.Linear(4, 3), lif=build()), torch.randn(5, 2, 4)
    remembering = crest.convert(model, x)
    torch.testing.assert_close(remembering(x), model(x))
    converted = crest.convert(model, x, memory=False)
    potential = converted(x)
    assert torch.equal(potential, model.fc(x)[last_step])
    assert potential.requires_grad
    crest.profile(converted, x + 1)
    assert torch.equal(getattr(converted.lif, state), potential)
    assert torch.equal(copy.deepcopy(converted)(x), potential)


def test_a_node_that_keeps_no_potential_says_so():
    hidden, readout, x = FSNode(), FSNode(output=True), torch.ones(2)
    readout(hidden(x))
    assert readout.v.tolist() == [0.9375] * 2
    assert not hasattr(hidden, "v")
    with pytest.raises(ValueError, match="store_v_seq=True"):
        hidden.v + 1


class Shifted(nn.ReLU):
    def forward(self, x):
        return super().forward(x) - 1


class Signed(neuron.SimpleIFNode):
    def neuronal_fire(self):
        return self.v.sign()


class Leaky(snn.Leaky):
    def forward(self, x):
        return -super().forward(x)[0]


def patched_relu():
    relu = nn.ReLU()
    relu.forward = torch.neg
    return relu


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (Shifted, "Shifted has a forward of its own"),
        (patched_relu, "forward was replaced"),
        (neuron.TernaryLIFNode, "negative"),
        (neuron.TernaryIFNode, "negative"),
        (lambda: neuron.LIAFNode(torch.tanh, False), "LIAFNode has"),
        (Signed, "Signed has a neuronal_fire"),
        (lambda: Leaky(0.9), "Leaky has a forward"),
        (lambda: snn.Leaky(0.9, graded_spikes_factor=-1.0), "negative"),
        (nn.GELU, "negative"),
        (nn.SiLU, "negative"),
    ],
)
def test_what_fires_in_another_way_is_left_with_the_reason(build, reason):
    model = nn.Sequential(nn.ReLU(), build())
    converted, report = crest.convert(model, report=True)
    assert type(converted[1]) is type(model[1])
    assert [(row.name, reason in row.reason) for row in report.left] == [("1", True)]


def test_subclasses_that_fire_as_usual_are_replaced():
    class Named(nn.ReLU):
        label = "mine"

    class Squaring(neuron.SimpleBaseNode):
        def neuronal_charge(self, x):
            self.v = self.v + x**2

    model = nn.Sequential(Named(), Squaring(), neuron.SLTTLIFNode())
    converted = crest.convert(model, memory=False)
    assert [type(layer) for layer in converted] == [crest.FSN, FSNode, FSNode]


def test_activations_called_as_functions_are_listed():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.relu = nn.ReLU()
            self.encoder = nn.TransformerEncoderLayer(**TRANSFORMER)

        @torch.no_grad()
        def forward(self, x):
            return self.gate([F.gelu(row) for row in self.relu(x)])

        def gate(self, rows):
            return F.silu(rows[0])

    _, report = crest.convert(Net(), report=True)
    expected = ["gelu() in Net", "silu() in Net", "relu() in TransformerEncoderLayer"]
    assert [row.was for row in report.left] == expected


@pytest.mark.parametrize(
    ("build", "call"),
    [
        (neuron.LIFNode, lambda lif, x: lif(x=x)),
        (lambda: neuron.LIFNode(step_mode="m"), lambda lif, x: lif(x_seq=x[None])[0]),
        (nn.ReLU, lambda relu, x: relu(input=x)),
        (lambda: snn.Leaky(0.9), lambda lif, x: lif(mem=torch.zeros(0), input_=x)[0]),
    ],
)
def test_a_neuron_that_is_given_its_input_by_name(build, call):
    model = Wired(lambda net, x: net.fc(call(net.lif, x)), lif=build(), fc=nn.Linear(333, 2))
    x, by_hand = torch.rand(3, 333) * 40, crest.FSN(alpha=40)
    if not isinstance(model.lif, nn.ReLU):
        torch.testing.assert_close(crest.convert(model, x)(x), model(x))
    converted = crest.convert(model, x, memory=False)
    with crest.FiringRate(converted) as rate:
        assert torch.equal(converted(x), model.fc(by_hand(x)))
    assert rate.value.item() == pytest.approx(by_hand.spikes(x).mean().item())
    assert crest.profile(converted, x).accumulates == by_hand.spikes(x).sum().item() * 2 / 3


HOSTS = {
    "Synaptic": (lambda: snn.Synaptic(alpha=0.8, beta=0.9), FewSpike),
    "Alpha": (lambda: snn.Alpha(torch.full((3,), 0.9), 0.8, learn_beta=True), FewSpike),
    "Lapicque": (lambda: snn.Lapicque(beta=0.9), FewSpike),
    "PLIF": (neuron.ParametricLIFNode, FSNode),
    "KLIF": (neuron.KLIFNode, FSNode),
}


@pytest.mark.parametrize("host", HOSTS)
def test_the_originals_checkpoint_loads_and_leaves_alpha(host):
    build, stand_in = HOSTS[host]
    original, trained = (nn.Sequential(build(), nn.Linear(3, 2)) for _ in range(2))
    for model in (
        crest.convert(original, alpha=7, memory=False),
        nn.Sequential(stand_in(alpha=7), nn.Linear(3, 2)),
    ):
        state = trained.state_dict()
        model.load_state_dict(state)
        assert torch.equal(model[1].weight, trained[1].weight)
        shared = state.keys() & model.state_dict().keys()
        assert (model[0].alpha, shared) == (7, {"1.weight", "1.bias"})


def test_older_snntorch_checkpoints_hold_states_but_recurrent_weights_are_not_dropped():
    states = {"mem": torch.ones(4, 3), "syn": torch.ones(4, 3)}
    few_spike = FewSpike()
    few_spike.load_state_dict({**snn.Synaptic(0.8, 0.9).state_dict(), **states})
    assert few_spike.alpha == 3
    with pytest.raises(RuntimeError, match=r"recurrent\.weight"):
        few_spike.load_state_dict(snn.RLeaky(0.9, linear_features=3).state_dict())
