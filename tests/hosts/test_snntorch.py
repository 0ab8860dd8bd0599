import copy
import gc
import pickle
import weakref

import pytest
import snntorch as snn
import torch
from snntorch import functional, surrogate, utils
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike, conjoint
from tests.foreign_models import ExplicitStateNet, hidden_state_net


def test_explicit_state_style():
    neuron, current = FewSpike(0.9, threshold=2.0, learn_beta=True), torch.randn(4, 5)
    for mem in (neuron.init_leaky(), neuron.reset_mem(), torch.ones(4, 5)):
        spikes, mem = neuron(current, mem)
        assert torch.equal(spikes, crest.FSN()(current))
        assert torch.equal(mem, current)
    assert not list(neuron.parameters())


def test_hidden_state_style_hands_the_potential_to_the_rate_loss():
    net, x = hidden_state_net(FewSpike), torch.rand(8, 1, 28, 28)
    utils.reset(net)
    spikes, mem = net(x)
    assert torch.equal(spikes, net[:-1](x))
    assert torch.equal(mem, spikes)
    functional.ce_rate_loss()(spikes[None], torch.arange(8)).backward()
    assert net[0].weight.grad.any()


def test_a_leaky_checkpoint_loads():
    trained, net = ExplicitStateNet(snn.Leaky), ExplicitStateNet(FewSpike)
    net.load_state_dict(trained.state_dict())
    assert torch.equal(net.fc1.weight, trained.fc1.weight)


def test_is_copied_and_freed():
    neuron = FewSpike(spike_grad=surrogate.atan(), init_hidden=True, steps=3)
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


@pytest.mark.filterwarnings("ignore:Few-spikes neurons keep no memory")
class TestConvert:
    def test_kept_neurons_are_reset_by_snntorch(self):
        net, x = hidden_state_net(snn.Leaky), torch.rand(2, 1, 28, 28)
        net(x)
        registered = len(snn.SpikingNeuron.instances)
        mixed = crest.convert(net, keep="2")
        assert len(snn.SpikingNeuron.instances) == registered + 1
        assert mixed[2].mem.any()
        utils.reset(mixed)
        assert not mixed[2].mem.any()

    @pytest.mark.parametrize(
        ("neuron", "initialiser"),
        [(snn.Synaptic(0.9, 0.8), "init_synaptic"), (snn.Alpha(0.9, 0.8), "init_alpha")],
    )
    def test_neurons_with_currents_are_called_as_before(self, neuron, initialiser):
        x, converted = torch.randn(2, 3), crest.convert(neuron)
        results = converted(x, *getattr(converted, initialiser)())
        assert len(results) == len(neuron(x, *getattr(neuron, initialiser)()))
        assert torch.equal(results[0], crest.FSN()(x))

    def test_recurrent_neurons_are_left_with_a_reason(self):
        net = nn.Sequential(snn.RLeaky(0.9, linear_features=3), nn.ReLU())
        converted, report = crest.convert(net, report=True)
        assert isinstance(converted[0], snn.RLeaky)
        assert [(row.name, "recurrent" in row.reason) for row in report.left] == [("0", True)]
