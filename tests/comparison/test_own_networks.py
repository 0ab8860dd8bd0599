"""Users' networks, in each way that they deal with time."""

from copy import deepcopy

import pytest
import torch
from spikingjelly.activation_based import functional, layer
from spikingjelly.activation_based import neuron as jelly
from spikingjelly.activation_based.model.spiking_resnet import spiking_resnet18
from torch import nn

import crest_plugin as crest
from crest_plugin.backbones.neurons import UnrolledLIF
from tests.comparison.quick import STILL, TEST, compared, untimed
from tests.workflows import toys
from tests.workflows.toys import CLASSES, refusal


def plain(neuron):
    return nn.Sequential(
        *(nn.Flatten(), nn.LazyLinear(16), neuron(), nn.Linear(16, 16), neuron()),
        nn.Linear(16, CLASSES),
    )


def multi_step(neuron):
    network = nn.Sequential(
        *(layer.Flatten(), layer.Linear(toys.FEATURES, 16), neuron(), layer.Dropout(0.1)),
        *(layer.Linear(16, CLASSES), neuron()),
    )
    functional.set_step_mode(network, "m")
    return network


class Looping(nn.Module):
    def __init__(self, neuron):
        super().__init__()
        self.step = plain(neuron)

    def forward(self, frames):
        return torch.stack([self.step(frames[:, t]) for t in range(frames.shape[1])]).mean(0)


class Bypassing(nn.Module):
    def __init__(self, neuron):
        super().__init__()
        self.first, self.neuron = nn.Linear(3 * 8 * 12, 16), neuron()
        self.last = nn.Linear(16, CLASSES)

    def forward(self, frames):
        currents = self.first(frames.flatten(1))
        return self.last(currents + self.neuron(currents))


class Sharing(Bypassing):
    def forward(self, frames):
        return self.neuron(self.last(self.neuron(self.first(frames.flatten(1)))))


class PassingPotentials(Bypassing):
    def forward(self, frames):
        spikes, _ = self.neuron(self.first(frames.flatten(1)), None)
        return self.last(spikes)


class Repeating(Bypassing):
    def forward(self, frames):
        functional.reset_net(self)
        currents = self.first(frames.flatten(1))
        return torch.stack([self.last(self.neuron(currents)) for _ in range(3)])


LASTING = nn.Linear(3 * 8 * 12, CLASSES)


@pytest.mark.parametrize("network", [plain, multi_step, Looping])
def test_each_side_learns_on_sequences(network):
    sides = ("fsn", "fsn-memory", "lif", "leaky", "conversion")
    comparison = compared(network, transform=toys.to_frame(), neurons=sides, epochs=4)
    for figures in comparison.results.values():
        assert figures["accuracy"] > 0.9
        assert figures["spikes"] > 0
    assert len({comparison[side]["first_layer_mj"] for side in sides}) == 1
    assert any("last neuron" in note for note in comparison.notes) == (network is multi_step)


@pytest.mark.parametrize(
    ("network", "transform", "first_layers"),
    [(plain, STILL, 1), (Bypassing, STILL, 3), (plain, toys.to_frame(), 1)],
)
def test_stacked_steps_give_what_the_hosts_loop_gives(network, transform, first_layers, tmp_path):
    comparison = compared(network, transform=transform, steps=3, out=tmp_path)
    model = comparison.model("lif")
    assert any(isinstance(module, UnrolledLIF) for module in model.modules())
    stepped = network(lambda: jelly.LIFNode(decay_input=False))
    stepped.load_state_dict(model.network.network.state_dict())
    frames = torch.stack([torch.from_numpy(model.preprocessing(events)) for events, _ in TEST])
    steps = [frames] * 3 if transform is STILL else frames.unbind(1)
    expected = torch.stack([stepped(step) for step in steps]).mean(0)
    assert expected.std(0).min() > 0
    torch.testing.assert_close(model.outputs(frames), expected)
    ratio = comparison["lif"]["first_layer_mj"] / comparison["fsn"]["first_layer_mj"]
    assert ratio == pytest.approx(first_layers)
    assert ("first layer runs again" in str(comparison)) == (first_layers > 1)


def test_copies_of_one_neuron_are_like_neurons_of_their_own():
    def network(make):
        layers = nn.Flatten(), nn.LazyLinear(8), make(), nn.Linear(8, CLASSES), make()
        return nn.Sequential(*layers)

    def copying(width=8, neuron=None):
        original = neuron()
        return network(lambda: deepcopy(original))

    copied, expected = (compared(own, epochs=1) for own in (copying, network))
    for side in expected.results:
        assert untimed(copied[side]) == untimed(expected[side])


def test_a_loop_of_its_own_runs_every_side_as_often_and_is_told():
    comparison = compared(Repeating, epochs=1)
    assert comparison["lif"]["neurons_mj"] == pytest.approx(16 * 3 * 4.6e-9)
    assert "steps is not LIF's T" in str(comparison)


def test_a_model_of_the_zoo_runs_once_without_memory_and_t_times_with_it(tmp_path):
    def network(neuron):
        resnet = spiking_resnet18(spiking_neuron=neuron, num_classes=CLASSES)
        resnet.layer2 = resnet.layer3 = resnet.layer4 = nn.Identity()
        resnet.fc = layer.Linear(64, CLASSES)
        functional.set_step_mode(resnet, "m")
        return resnet

    comparison = compared(network, steps=2, epochs=1, out=tmp_path)
    assert [comparison.model(side).feeding.repeats for side in ("fsn", "lif")] == [1, 2]


def test_a_registered_network_gets_the_factory_and_the_number_of_classes(monkeypatch):
    monkeypatch.setattr("crest_plugin.tasks.networks._REGISTERED", {})

    @crest.register_model
    def mine(neuron, num_classes, hidden=4):
        layers = nn.Flatten(), nn.LazyLinear(hidden), neuron(), nn.Linear(hidden, num_classes)
        return nn.Sequential(*layers)

    figures = compared({"name": "mine", "hidden": 10}, neurons=["fsn"])["fsn"]
    assert figures["neurons_mj"] == pytest.approx(10 * 5 * 0.9e-9)


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (toys.mlp(), "give a name, or a function"),
        (lambda neuron: toys.mlp(), "no neuron of the factory"),
        (lambda neuron: neuron(tau=2.0), "only step_mode, not 'tau'"),
        (lambda neuron: [neuron()], "gave a list"),
        (lambda neuron, width: plain(neuron), "missing a required argument: 'width'"),
        (lambda neuron: nn.Sequential(nn.Flatten(), neuron(), LASTING), "the same 2.weight"),
        (Sharing, "once for each layer"),
        (PassingPotentials, "give only spikes"),
    ],
)
def test_a_network_that_cannot_be_compared_is_refused(network, cause):
    assert cause in refusal(compared, network)
