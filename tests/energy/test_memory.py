"""Neurons with memory on real spikes, in ``profile`` and in ``FiringRate``."""

from dataclasses import replace

import pytest
import snntorch as snn
import torch
from spikingjelly.activation_based import neuron, surrogate
from torch import nn
from torch.utils.checkpoint import checkpoint

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike, SynapticFewSpike
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import ExplicitStateNet
from tests.remembering import (
    CASES,
    NEURONS,
    SLOW,
    AllSteps,
    alone,
    count_of_bits,
    event_counts,
    from_rest,
    network,
    slow_levels,
)
from tests.spies import SynapseSpy


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_spikes_give_the_values_and_gradients_at_every_step(name, step_mode):
    net, frames = network(NEURONS[name], step_mode).double(), event_counts().double()
    values, spy = from_rest(net, frames), SynapseSpy(net)
    with crest.spiking(net):
        by_kernels = from_rest(net, frames)
        with spy:
            spied = from_rest(net, frames)
    assert values.std((0, 1)).min() > 0.01
    assert (spy.dense(), spy.on_spikes()) == ({"0"}, {"3", "6"})
    expected = torch.autograd.grad(values.square().sum(), list(net.parameters()))
    for on_spikes in (by_kernels, spied):
        torch.testing.assert_close(on_spikes, values, atol=1e-9, rtol=0)
        gradients = torch.autograd.grad(on_spikes.square().sum(), list(net.parameters()))
        torch.testing.assert_close(gradients, expected, atol=1e-9, rtol=1e-9)


@pytest.mark.parametrize("step_mode", "sm")
@pytest.mark.parametrize("name", SLOW)
def test_counts_equal_a_slow_loops(name, step_mode):
    build, steps, (decay, threshold, top, merged) = SLOW[name]
    currents = torch.randn(7, 2, 6, dtype=torch.float64) * 1.5
    currents[..., 0] = -1
    levels = slow_levels(currents, decay, threshold, top, merged)
    model, spikes = alone(build(step_mode), step_mode, nn.Linear(6, 4)), count_of_bits(levels)
    report = crest.profile(model, currents)
    layer, accumulates = report.layers[0], spikes * 4 / 2
    leaky, few_spikes = 7 * 6 * merged, 7 * 6 * steps if steps > 1 else 0
    assert (report.samples, report.accumulates, report.macs) == (2, accumulates, 0)
    assert report.neuron_updates == leaky + few_spikes
    assert report.energy_mj == pytest.approx((accumulates + few_spikes) * 0.9e-9 + leaky * 4.6e-9)
    assert (layer.firing_rate, layer.agreement) == (spikes / (levels.numel() * steps), 1)
    assert layer.dead == pytest.approx((levels.sum((0, 1)) == 0).double().mean().item())
    if steps > 1:
        assert layer.saturated == (levels == top * merged).double().mean().item() > 0
    with crest.FiringRate(model) as rate:
        model(currents)
    assert rate.value.item() == pytest.approx(layer.firing_rate)


ERF = {"tau": 3.0, "v_threshold": 0.3, "surrogate_function": surrogate.Erf()}
TWINS = {
    "LIFNode": (lambda: neuron.LIFNode(**ERF), lambda: FSNode(**ERF)),
    "Leaky": (lambda: snn.Leaky(0.8, 0.7, init_hidden=True), NEURONS["Leaky"]),
    "Synaptic": (
        lambda: snn.Synaptic(0.6, 0.8, init_hidden=True),
        lambda: SynapticFewSpike(1, torch.tensor(0.6), beta=0.8, init_hidden=True),
    ),
}


def counts_alone(report):
    layers = [replace(layer, type="", agreement=None) for layer in report.layers]
    return replace(report, layers=layers).to_dict()


@pytest.mark.parametrize(
    ("name", "step_mode"), [(name, "s") for name in TWINS] + [("LIFNode", "m")]
)
def test_one_level_has_the_profile_of_the_hosts_network(name, step_mode):
    frames, reports = event_counts().clamp(max=1), []
    for build in TWINS[name]:
        torch.manual_seed(1)
        reports.append(crest.profile(AllSteps(network(build, step_mode)), frames))
    assert reports[0].layers[-1].accumulates > 0
    assert counts_alone(reports[1]) == counts_alone(reports[0])


def test_explicit_potentials_have_the_profile_of_the_hosts_network():
    x, host, ours = torch.randn(4, 784) * 3, ExplicitStateNet(snn.Leaky), ExplicitStateNet(FewSpike)
    ours.load_state_dict(host.state_dict())
    assert counts_alone(crest.profile(ours, x)) == counts_alone(crest.profile(host, x))


@pytest.mark.parametrize(
    ("build", "updates"),
    [
        (lambda: crest.FSN(decay=0.5, output=True), 1),
        (lambda: FSNode(tau=2.0, merge_steps=3, output=True), 3),
    ],
)
def test_a_readout_with_memory_costs_its_updates_and_sends_no_spikes(build, updates):
    report = crest.profile(alone(build(), "s"), torch.rand(7, 2, 6))
    assert (report.samples, report.firing_rate) == (2, None)
    assert report.neuron_updates == 7 * 6 * updates
    assert report.energy_mj == pytest.approx(7 * 6 * updates * 4.6e-9)


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_profile_starts_from_rest_and_leaves_the_state(name, step_mode):
    model, frames = AllSteps(network(NEURONS[name], step_mode)), event_counts()
    at_rest, expected = crest.profile(model, frames[:, :2]), from_rest(model.net, frames)
    from_rest(model.net, frames[:3])
    assert crest.profile(model, frames[:, :2]) == at_rest
    torch.testing.assert_close(model(frames[3:]), expected[3:])


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_the_rate_is_exact_and_training_lowers_it(name, step_mode):
    net, frames, rates = network(NEURONS[name], step_mode), event_counts(4), []
    optimizer = torch.optim.Adam(net.parameters(), 0.03)
    expected = crest.profile(AllSteps(net), frames).firing_rate
    for _ in range(10):
        with crest.FiringRate(net) as rate:
            from_rest(net, frames)
        optimizer.zero_grad()
        rate.value.backward()
        optimizer.step()
        rates.append(rate.value.item())
    assert rates[0] == pytest.approx(expected)
    assert rates[-1] < rates[0] / 3


def test_one_levels_rate_has_the_gradient_of_the_hosts_mean_spike():
    currents = torch.rand(5, 2, 6, requires_grad=True)
    (expected,) = torch.autograd.grad(
        neuron.LIFNode(**ERF, step_mode="m")(currents).mean(), currents
    )
    ours = FSNode(**ERF, step_mode="m")
    with crest.FiringRate(ours) as rate:
        ours(currents)
    torch.testing.assert_close(torch.autograd.grad(rate.value, currents)[0], expected)


def test_the_rate_inside_a_checkpoint():
    net, frames = network(NEURONS["merged PLIF"], "m"), event_counts()

    def gradient(run):
        with crest.FiringRate(net) as rate:
            run(lambda x: from_rest(net, x), frames.requires_grad_())
            return torch.autograd.grad(rate.value, net[0].weight)[0]

    checkpointed = gradient(lambda *call: checkpoint(*call, use_reentrant=False))
    torch.testing.assert_close(checkpointed, gradient(lambda function, x: function(x)))
    with crest.FiringRate(net) as rate:
        checkpoint(lambda x: from_rest(net, x), frames, use_reentrant=True)
    with pytest.raises(ValueError, match="use_reentrant=False"):
        rate.value.backward()
