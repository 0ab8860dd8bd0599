"""Work is counted or refused, never free; preparing weights is free; time is not samples."""

import numpy as np
import pytest
import torch
from spikingjelly.activation_based import neuron
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, parametrize, prune

import crest_plugin as crest
from tests.foreign_models import Wired, WrappedWeightLinear

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|quantiz)")
ONES = torch.ones(1, 8)


def small_net(linear=nn.Linear):
    net = nn.Sequential(linear(8, 16, bias=False), crest.FSN(), linear(16, 4, bias=False))
    for layer in net[::2]:
        nn.init.constant_(layer.weight, 0.125)
    return net.eval()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (torch.ao.quantization.quantize_dynamic, r"layer '0'.*before quantising"),
        (lambda net: torch.jit.trace(net, ONES), "the model.*before tracing"),
        (lambda net: net[:2].append(torch.jit.script(net[2])), "layer '2'.*before tracing"),
    ],
)
def test_layers_that_hide_their_work_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        crest.profile(change(small_net()), ONES)


@torch.library.custom_op("crest_tests::mix", mutates_args=())
def mix(x: torch.Tensor) -> torch.Tensor:
    return x @ torch.ones(8, 8)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (mix, "crest_tests::mix"),
        (torch.fft.rfft, "fft"),
        (lambda x: F.bilinear(x, x, torch.ones(2, 8, 8)), "trilinear"),
        (lambda x: torch.from_numpy(x.numpy() @ np.ones((8, 8))), "outside torch"),
    ],
)
def test_an_operation_of_unknown_cost_is_refused_by_layer(function, cause):
    net = nn.Sequential(crest.FSN(), Wired(lambda _, x: function(x)))
    with pytest.raises(ValueError, match=f"layer '1'.*{cause}"):
        crest.profile(net, ONES)
    assert not torch._C._len_torch_dispatch_stack()


def test_a_torchscript_function_is_counted():
    convolve = torch.jit.trace(lambda x, w: F.conv1d(x, w), (ONES[None], torch.ones(4, 1, 3)))
    model = Wired(lambda _, x: convolve(x, torch.ones(4, 1, 3)))
    assert crest.profile(model, ONES[None]).macs == 4 * 6 * 3


def test_the_products_of_a_parallel_neuron_are_counted():
    report = crest.profile(neuron.PSN(T=4), torch.randn(4, 2, 3), batch_dim=1)
    assert (report.macs, report.neuron_updates) == (4 * 4 * 3, 4 * 3)


@pytest.mark.parametrize(
    "layer",
    [
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        nn.GRU(8, 4, batch_first=True),
        nn.Sequential(nn.Upsample(scale_factor=2), nn.AdaptiveAvgPool1d(1)),
    ],
)
def test_inference_mode_changes_no_count(layer):
    x = torch.randn(3, 5, 8)
    expected = crest.profile(layer, x)
    with torch.inference_mode():
        assert crest.profile(layer, x) == expected


class LowRankUpdate(nn.Module):
    def __init__(self, outputs, inputs):
        super().__init__()
        self.up = nn.Parameter(torch.zeros(outputs, 2))
        self.down = nn.Parameter(torch.ones(2, inputs))

    def forward(self, weight):
        return weight + self.up @ self.down


class Rounded(nn.Module):
    def forward(self, weight):
        step = weight.abs().max() / torch.tensor(4.0)
        return (weight / step).round() * step


PREPARATIONS = {
    "none": lambda layer: None,
    "weight_norm": parametrizations.weight_norm,
    "the older weight_norm": nn.utils.weight_norm,
    "pruning": lambda layer: prune.identity(layer, "weight"),
    "low rank": lambda layer: parametrize.register_parametrization(
        layer, "weight", LowRankUpdate(*layer.weight.shape)
    ),
    "rounding": lambda layer: parametrize.register_parametrization(layer, "weight", Rounded()),
}


@pytest.mark.parametrize("linear", [nn.Linear, WrappedWeightLinear])
@pytest.mark.parametrize("preparation", PREPARATIONS)
def test_preparing_weights_is_not_inference(preparation, linear):
    net = small_net(linear)
    for layer in net[::2]:
        PREPARATIONS[preparation](layer)
    report = crest.profile(net, ONES)
    assert (report.accumulates, report.energy_mj) == (256, pytest.approx(302.4e-9))


@pytest.mark.parametrize("inference", [False, True])
def test_a_stored_state_is_not_a_weight(inference):
    def wiring(net, x):
        net.fc(net.state)
        state = net.state.clone()
        state[0] = x[0]
        return state * 2

    model = Wired(wiring, fc=nn.Linear(8, 3))
    model.register_buffer("state", torch.full((1, 8), 0.5))
    with torch.inference_mode(inference):
        report = crest.profile(model, ONES)
    assert (report.macs, report.other_multiplications) == (24, 8)


class SNN(nn.Module):
    """Stands in for the base class of Norse's neurons over sequences."""

    __module__ = "norse.torch.module.snn"

    def forward(self, currents):
        return torch.stack([(currents[t] > 0).float() for t in range(len(currents))])


@pytest.mark.parametrize("steps", [1, 10])
@pytest.mark.parametrize("layer", [SNN(), nn.GRU(4, 4), nn.TransformerEncoderLayer(4, 2, 8)])
def test_layers_that_take_time_first(layer, steps):
    net = nn.Sequential(crest.FSN(), nn.Linear(8, 4), layer)
    assert crest.profile(net, torch.randn(steps, 2, 8)).samples == 2


@pytest.mark.parametrize("steps_of", [iter, lambda x: (x[t, :] for t in range(len(x)))])
def test_a_loop_over_the_first_dimension_needs_batch_dim(steps_of):
    model = Wired(lambda net, x: sum(map(net.fc, steps_of(x))), fc=nn.Linear(8, 4))
    x = torch.randn(10, 2, 8)
    with pytest.raises(ValueError, match="batch_dim=1"):
        crest.profile(model, x)
    assert crest.profile(model, x, batch_dim=1).macs == 10 * 8 * 4


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_interpolation_is_counted_though_torch_also_has_it_in_python(layout, mode):
    """Taking it for an operator that ATen can decompose is a segmentation fault."""
    torch.compiler.reset()  # imports the compiler, which registers the Python kernels
    frames = torch.rand(2, 3, 4, 4).contiguous(memory_format=layout)
    with mode():
        nearest = crest.profile(nn.Upsample(scale_factor=2.0), frames)
        bilinear = crest.profile(nn.Upsample(scale_factor=2.0, mode="bilinear"), frames)
    assert (nearest.energy_mj, bilinear.other_multiplications) == (0, 3 * 8 * 8)
