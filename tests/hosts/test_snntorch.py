import copy
import gc
import pickle
import weakref
from functools import partial

import pytest
import snntorch as snn
import torch
from snntorch import backprop, functional, surrogate, utils
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike, conjoint
from tests.foreign_models import ExplicitStateNet, hidden_state_net


def test_explicit_state_style():
    neuron, current = FewSpike(0.9, threshold=2.0, learn_beta=True, decay=0), torch.randn(4, 5)
    for mem in (neuron.init_leaky(), neuron.reset_mem(), torch.ones(4, 5)):
        spikes, mem = neuron(current, mem)
        assert torch.equal(spikes, crest.FSN()(current))
        assert torch.equal(mem, current)
    assert not list(neuron.parameters())


def test_hidden_state_style_hands_the_potential_to_the_rate_loss():
    net, x = hidden_state_net(partial(FewSpike, decay=0)), torch.rand(8, 1, 28, 28)
    utils.reset(net)
    spikes, mem = net(x)
    assert torch.equal(spikes, net[:-1](x))
    assert torch.equal(mem, spikes)
    functional.ce_rate_loss()(spikes[None], torch.arange(8)).backward()
    assert net[0].weight.grad.any()


@pytest.mark.parametrize("decay", [None, 0])
def test_a_leaky_checkpoint_loads(decay):
    trained, net = ExplicitStateNet(snn.Leaky), ExplicitStateNet(partial(FewSpike, decay=decay))
    net.load_state_dict(trained.state_dict())
    assert torch.equal(net.fc1.weight, trained.fc1.weight)


def test_is_copied_and_freed():
    neuron = FewSpike(spike_grad=surrogate.atan(), init_hidden=True, steps=3, decay=0)
    x = torch.randn(9, requires_grad=True)
    expected = neuron(x)
    for other in (copy.deepcopy(neuron), pickle.loads(pickle.dumps(neuron))):
        assert torch.equal(other(x), expected)
    reference = weakref.ref(neuron)
    del neuron
    gc.collect()
    assert reference() is None


def test_a_misspelt_argument_is_refused():
    with pytest.raises(TypeError, match="init_hiden"):
        FewSpike(init_hiden=True)


def test_conjoint_as_a_spike_grad():
    spike_grad = pickle.loads(pickle.dumps(conjoint(steps=2, alpha=2.0)))
    x = torch.tensor([0.2, 0.9, 1.2, 1.5], requires_grad=True)
    spikes, _ = snn.Leaky(0.9, spike_grad=spike_grad)(x)
    spikes.sum().backward()
    assert (spikes.tolist(), x.grad.tolist()) == ([0, 0, 1, 1], [0, 2, 2, 0])


HIDDEN = {
    "Leaky": partial(snn.Leaky, 0.8, learn_beta=True, init_hidden=True),
    "Synaptic": partial(snn.Synaptic, 0.6, 0.8, learn_alpha=True, init_hidden=True),
    "Lapicque": partial(snn.Lapicque, 0.5, init_hidden=True),
}


@pytest.fixture(params=HIDDEN)
def copy_and_original(request):
    make = HIDDEN[request.param]
    original = nn.Sequential(nn.Linear(5, 9), make(), nn.Linear(9, 3), make(output=True))
    original[3].threshold.fill_(0.1)
    return crest.convert(original), original


def spikes_of(net, x):
    return torch.stack([net(step)[0] for step in x])


def test_a_converted_networks_hidden_states_are_detached_and_reset(copy_and_original):
    x, results = torch.randn(6, 4, 5) * 5, []
    for net in copy_and_original:
        spikes_of(net, x)
        type(net[1]).detach_hidden()
        going_on = spikes_of(net, x)
        going_on.sum().backward()
        type(net[1]).reset_hidden()
        again = spikes_of(net, x)
        utils.reset(net)
        results.append([going_on, again, spikes_of(net, x[:, :2]), net[0].weight.grad])
    assert not torch.equal(going_on, again)
    torch.testing.assert_close(*results)


def test_backprop_trains_a_converted_network_as_it_does_the_original(copy_and_original):
    batches = [(torch.randn(6, 4, 5) * 5, torch.tensor([0, 1, 2, 0])) for _ in range(2)]
    before = copy_and_original[0][0].weight.clone()
    for net in copy_and_original:
        optimiser = torch.optim.SGD(net.parameters(), 0.1)
        backprop.BPTT(net, batches, optimiser, functional.ce_rate_loss())
    assert not torch.equal(net[0].weight, before)
    torch.testing.assert_close(*(list(net.parameters()) for net in copy_and_original))


@pytest.mark.parametrize("name", ["beta", "threshold", "mem"])
def test_what_is_assigned_later_takes_effect(name):
    x, value, layers = torch.rand(6, 9) * 2, torch.rand(9), [FewSpike(0.9), snn.Leaky(0.9)]
    for layer in layers:
        setattr(layer, name, value)
    spikes = spikes_of(layers[0], x)
    assert torch.equal(spikes, spikes_of(layers[1], x))
    assert not torch.equal(spikes, spikes_of(snn.Leaky(0.9), x))


def test_a_refused_neuron_does_not_break_later_resets():
    net = nn.Sequential(FewSpike(0.9, init_hidden=True))
    net(torch.tensor([0.5]))
    with pytest.raises(ValueError, match="steps"):
        FewSpike(0.9, steps=0)
    utils.reset(net)
    assert net[0].mem.tolist() == [0]


def test_a_checkpoint_sets_what_a_spike_is_worth():
    layer = FewSpike(0.9)
    layer.load_state_dict(snn.Leaky(0.9, graded_spikes_factor=0.5).state_dict())
    assert layer(torch.tensor([2.0]))[0].item() == 0.5


class TestConvert:
    def test_only_the_copys_neurons_stay_on_snntorchs_list(self):
        net = nn.Sequential(ExplicitStateNet(snn.Leaky), FewSpike(init_hidden=True))
        registered = len(snn.SpikingNeuron.instances)
        crest.convert(net, torch.rand(2, 784))
        assert len(snn.SpikingNeuron.instances) == registered

    @pytest.mark.parametrize(("memory", "enlisted"), [(False, 1), (None, 3)])
    def test_kept_neurons_are_reset_by_snntorch(self, memory, enlisted):
        net, x = hidden_state_net(snn.Leaky), torch.rand(2, 1, 28, 28)
        net(x)
        registered = len(snn.SpikingNeuron.instances)
        mixed = crest.convert(net, keep="2", memory=memory)
        assert len(snn.SpikingNeuron.instances) == registered + enlisted
        assert mixed[2].mem.any()
        utils.reset(mixed)
        assert not mixed[2].mem.any()

    @pytest.mark.parametrize(
        ("neuron", "initialiser"),
        [(snn.Synaptic(0.9, 0.8), "init_synaptic"), (snn.Alpha(0.9, 0.8), "init_alpha")],
    )
    def test_neurons_with_currents_are_called_as_before(self, neuron, initialiser):
        x, converted = torch.randn(2, 3), crest.convert(neuron, memory=False)
        results = converted(x, *getattr(converted, initialiser)())
        assert len(results) == len(neuron(x, *getattr(neuron, initialiser)()))
        assert torch.equal(results[0], crest.FSN()(x))

    def test_recurrent_neurons_are_left_with_a_reason(self):
        net = nn.Sequential(snn.RLeaky(0.9, linear_features=3), nn.ReLU())
        converted, report = crest.convert(net, report=True)
        assert isinstance(converted[0], snn.RLeaky)
        assert [(row.name, "recurrent" in row.reason) for row in report.left] == [("0", True)]
