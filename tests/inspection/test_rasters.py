import matplotlib.pyplot as plt
import pytest
import snntorch as snn
import torch
from spikingjelly import visualizing
from spikingjelly.activation_based import neuron
from torch import nn
from torch.utils.checkpoint import checkpoint

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.foreign_models import ExplicitStateNet
from tests.remembering import (
    CASES,
    NEURONS,
    SLOW,
    AllSteps,
    alone,
    event_counts,
    from_rest,
    network,
    slow_levels,
)


def recorded(model, *inputs):
    with crest.record(model) as spikes:
        model(*inputs)
    return spikes


def binary_digits(levels, steps):
    return torch.stack(
        [step // 2**bit % 2 for step in levels for bit in range(steps)[::-1]]
    ).float()


@pytest.mark.parametrize("step_mode", "sm")
@pytest.mark.parametrize("name", SLOW)
def test_each_step_gives_its_binary_digits_in_order(name, step_mode):
    build, steps, settings = SLOW[name]
    currents = torch.randn(7, 2, 6, dtype=torch.float64)
    spikes = recorded(alone(build(step_mode), step_mode), currents)
    assert list(spikes) == ["net.0"]
    assert torch.equal(spikes["net.0"], binary_digits(slow_levels(currents, *settings), steps))


@pytest.mark.parametrize(
    ("build", "step_mode"),
    [
        (lambda: crest.FSN(10, 4.0, inplace=True), "s"),
        (lambda: crest.FSN(10, 4.0, step_mode="m"), "m"),
        (lambda: FSNode(10, 4.0, decay=0, step_mode="m"), "m"),
        (lambda: FewSpike(steps=10, alpha=4.0, init_hidden=True), "s"),
    ],
)
def test_neurons_without_memory(build, step_mode):
    currents = torch.rand(3, 2, 6) * 4
    spikes = recorded(alone(build(), step_mode), currents.clone())
    assert torch.equal(spikes["net.0"], binary_digits((currents * 256).long(), 10))


@pytest.mark.parametrize(("name", "step_mode"), CASES)
def test_outputs_and_gradients_are_unchanged_and_spike_mode_records_the_same(name, step_mode):
    net, frames = network(NEURONS[name], step_mode).double(), event_counts().double()
    expected = from_rest(net, frames)
    with crest.record(net) as spikes:
        outputs = from_rest(net, frames)
    with crest.spiking(net), crest.record(net) as on_spikes:
        from_rest(net, frames)
    assert torch.equal(outputs, expected)
    assert torch.equal(
        *(torch.autograd.grad(y.sum(), net[0].weight)[0] for y in (outputs, expected))
    )
    assert spikes["4"].shape == (6 * net[4].steps, 3, 4, 2, 2)
    assert spikes["4"].unique().tolist() == [0, 1]
    torch.testing.assert_close(dict(on_spikes), dict(spikes))
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in net.modules())


def test_the_hosts_neurons_are_recorded_as_they_fire():
    x, host, ours = torch.randn(4, 784) * 9, ExplicitStateNet(snn.Leaky), ExplicitStateNet(FewSpike)
    ours.load_state_dict(host.state_dict())
    assert torch.equal(recorded(host, x)["lif2"], host(x))
    torch.testing.assert_close(dict(recorded(ours, x)), dict(recorded(host, x)))
    currents = torch.rand(4, 2, 3) * 4
    for layer in (neuron.LIFNode(step_mode="m"), neuron.PSN(T=4), snn.LeakyParallel(3, 5)):
        with crest.record(layer) as spikes:
            sent = layer(currents)
        assert torch.equal(spikes[""], sent)


def test_a_checkpoint_and_a_compiled_model_are_recorded_once():
    net, x = nn.Sequential(crest.FSN(), nn.Linear(3, 2)), torch.rand(4, 3, requires_grad=True)
    with crest.record(net) as spikes:
        checkpoint(net, x, use_reentrant=False).sum().backward()
    assert torch.equal(spikes["0"], net[0].spikes(x))
    compiled = torch.compile(net, backend="eager")
    compiled(x)
    assert torch.equal(recorded(compiled, x)["0"], spikes["0"])


def test_what_has_no_raster_says_why():
    net = nn.Sequential(crest.FSN(), neuron.ILIFNode(), crest.FSN(decay=0.5, output=True))
    with crest.record(net) as spikes:
        with pytest.raises(ValueError, match="'0' has not been called"):
            spikes["0"]
        net(torch.full((2, 3), 2.9))
    assert (list(spikes), len(spikes), spikes.get("1")) == (["0"], 1, None)
    for name, message in {"1": "other than 0 and 1", "2": "other than", "00": r"are \['0'"}.items():
        with pytest.raises(KeyError, match=message):
            spikes[name]
    with crest.record(net) as spikes:
        net[0](torch.rand(2, 3)), net[0](torch.rand(1, 3))
    with pytest.raises(ValueError, match=r"\[1, 3\] and of \[2, 3\]; record one batch"):
        spikes["0"]
    with pytest.raises(ValueError, match="no spiking neuron"):
        recorded(nn.ReLU())


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # the hosts hand tensors to NumPy
def test_the_hosts_tools_draw_the_rasters_as_they_are():
    from snntorch import spikeplot  # which needs pandas, though snnTorch does not ask for it

    plt.switch_backend("agg")
    spikes = recorded(AllSteps(network(NEURONS["merged PLIF"])), event_counts(4))
    maps, raster = spikes["net.1"][:, 0], spikes["net.4"][:, 0].flatten(1)
    assert raster.any()
    with plt.rc_context():
        dots = spikeplot.raster(raster, plt.subplots()[1]).get_offsets()
        assert dots.tolist() == raster.nonzero().tolist()
        figure, axes = plt.subplots()
        spikeplot.spike_count(raster, figure, axes, labels=list(range(16)))
        assert axes.lines[0].get_xdata().tolist() == raster.sum(0).tolist()
        figure, axes = plt.subplots()
        animation = spikeplot.animator(maps[:, 0], figure, axes)
        figure.canvas.draw()
        assert len(list(animation.new_frame_seq())) == 4 * 3
        assert [image.get_array().tolist() for image in axes.images] == maps[:, 0].tolist()
        figure = plt.figure()
        spikeplot.traces(raster, spk=raster, dim=(2, 2), spk_height=1)
        assert figure.axes[3].lines[0].get_ydata().tolist() == (2 * raster[:, 3]).tolist()

        visualizing.plot_1d_spikes(raster, "", "Step", "Neuron", dpi=30)
        rows = plt.gcf().axes[0].collections
        assert [len(row.get_positions()) for row in rows] == raster.sum(0).tolist()
        visualizing.plot_2d_heatmap(raster, "", "Step", "Neuron", dpi=30)
        assert plt.gcf().axes[0].images[0].get_array().tolist() == raster.T.tolist()
        visualizing.plot_2d_feature_map(maps[2], 2, 2, 0, "", dpi=30)
        assert plt.gcf().axes[0].images[0].get_array().sum() == maps[2].sum() > 0
    plt.close("all")
