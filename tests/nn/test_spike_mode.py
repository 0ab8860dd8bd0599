import copy
import math
import pickle

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import crest_plugin as crest
from tests.spies import SynapseSpy


class Probe(nn.Module):
    """Two neurons with different codes, then ``between``, then a linear layer."""

    def __init__(self, between):
        super().__init__()
        self.first, self.second = crest.FSN(), crest.FSN(9, 0.7, learn_alpha=True)
        self.between = between
        self.last = nn.LazyLinear(3)

    def forward(self, x):
        return self.last(self.between(self.first(x), self.second(x.flip(0))))


def outputs_and_gradients(model, x):
    torch.manual_seed(1)
    x = x.clone().requires_grad_()
    output = model(x)
    wanted = [x, *model.parameters()]
    return output, torch.autograd.grad(output.sin().sum(), wanted, materialize_grads=True)


def check_modes_agree(model, x):
    model.double()(x)
    expected = outputs_and_gradients(model, x)
    with crest.spiking(model):
        torch.testing.assert_close(outputs_and_gradients(model, x), expected, rtol=0, atol=1e-10)
        with SynapseSpy(model) as spy:
            assert type(model(x)) is torch.Tensor
    return spy


def add_in_place(a, b):
    a += b
    return a


def write_through_view(a, b):
    a[0].mul_(0.3)
    return a


def write_to_base(a, b):
    view = a.transpose(0, 1)
    a[:, 1] = 0.123
    return view


def write_to_data(a, b):
    a.data.add_(0.3)
    return a


ON_SPIKES = {
    "identity": lambda a, b: a,
    "sum": lambda a, b: a + b + a,
    "python sum": lambda a, b: sum([a, b]),
    "broadcast sum": lambda a, b: a[:1] + b,
    "sum in place": add_in_place,
    "scaled": lambda a, b: 0.125 * a / 3 + b * -2,
    "cat": lambda a, b: torch.cat([a, b, a + a], dim=1),
    "stack": lambda a, b: torch.stack((a, b), -1),
    "max pool": lambda a, b: F.max_pool2d(a, 3, 2, 1),
    "max pool of a sum": lambda a, b: nn.MaxPool2d(2, ceil_mode=True)(a + b),
    "max pool of a negation": lambda a, b: torch.max_pool2d(a * -1, 2),
    "max pool 1-D": lambda a, b: F.max_pool1d((a + b).flatten(2), 3),
    "max pool 3-D": lambda a, b: F.max_pool3d((a + b)[None], 2),
    "adaptive max pool": lambda a, b: F.adaptive_max_pool2d(a + b, 2),
    "shuffle by views": lambda a, b: a.view(2, 2, 2, 5, 6).transpose(1, 2).contiguous(),
    "channel shuffle": lambda a, b: nn.ChannelShuffle(2)(b),
    "pixel shuffle": lambda a, b: nn.PixelShuffle(2)(a),
    "chunks": lambda a, b: torch.cat([a, b], 1).chunk(2, dim=1)[1],
    "iteration": lambda a, b: next(iter(a)),
    "index": lambda a, b: a[torch.tensor([1, 0]), ::2],
    "upsample": lambda a, b: nn.Upsample(scale_factor=1.5)(a + b),
    "zero pad": lambda a, b: nn.ZeroPad2d(1)(b),
    "reflect pad": lambda a, b: F.pad(a, (1, 1, 2, 0), "reflect"),
    "dropout": lambda a, b: F.dropout(a + b, 0.3),
    "channel dropout": lambda a, b: F.dropout2d(a, 0.3, inplace=True),
    "dropout in evaluation": lambda a, b: F.dropout(a, 0.3, training=False),
}
DENSE = {
    "average pool": lambda a, b: F.avg_pool2d(a, 2),
    "batch norm": lambda a, b: F.batch_norm(a, None, None, training=True),
    "bilinear": lambda a, b: F.interpolate(a, scale_factor=2, mode="bilinear"),
    "gate": lambda a, b: a * b.sigmoid(),
    "shift": lambda a, b: a + 0.3,
    "weighted add": lambda a, b: torch.add(a, b, alpha=0.3),
    "pad with a value": lambda a, b: F.pad(a, (1, 1), value=0.3),
    "cat with dense": lambda a, b: torch.cat([a, b.sin()]),
    "dense plus spikes": lambda a, b: add_in_place(a.sin() + 1, b),
    "spikes plus dense": lambda a, b: add_in_place(a, b.sin()),
    "write through a view": write_through_view,
    "write to the base": write_to_base,
    "write to data": write_to_data,
}


@pytest.mark.parametrize("name", [*ON_SPIKES, *DENSE])
def test_operations_between_neuron_and_synapse(name):
    model = Probe({**ON_SPIKES, **DENSE}[name])
    spy = check_modes_agree(model, torch.randn(2, 4, 5, 6, dtype=torch.float64) + 0.5)
    assert (spy.on_spikes() if name in ON_SPIKES else spy.dense()) == {"last"}


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(6, 3), (2, 5, 6)),
        (nn.Linear(6, 3, bias=False), (6,)),
        (nn.Conv1d(4, 6, 3, dilation=2), (2, 4, 9)),
        (nn.Conv2d(4, 6, 3, 2, 1, groups=2), (2, 4, 7, 7)),
        (nn.Conv2d(4, 6, 3, padding="same", padding_mode="circular"), (4, 7, 7)),
        (nn.Conv3d(4, 6, 2), (2, 4, 3, 4, 5)),
        (nn.ConvTranspose1d(4, 6, 3), (2, 4, 5)),
        (nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5, 5)),
        (nn.ConvTranspose3d(4, 2, 2), (2, 4, 3, 3, 3)),
    ],
    ids=str,
)
def test_layers_see_k_binary_planes_and_add_their_bias_once(layer, shape):
    model = nn.Sequential(crest.FSN(), layer)
    spy = check_modes_agree(model, torch.randn(shape, dtype=torch.float64))
    assert spy.binary == {"1": [True] * 5}


WEIGHT = torch.linspace(-1, 1, 36, dtype=torch.float64).view(6, 6)


@pytest.mark.parametrize(
    "product",
    [
        lambda a, b: a @ WEIGHT,
        lambda a, b: WEIGHT @ a.transpose(-1, -2),
        lambda a, b: a @ b.transpose(-1, -2),
        lambda a, b: F.linear(input=a, weight=WEIGHT, bias=WEIGHT[0]),
        lambda a, b: F.conv2d(a, weight=WEIGHT.view(1, 4, 3, 3), bias=WEIGHT[0, :1], stride=2),
    ],
)
def test_hand_written_products(product):
    spy = check_modes_agree(Probe(product), torch.randn(2, 4, 5, 6, dtype=torch.float64))
    assert spy.dense() == {"last"}


@pytest.fixture
def model():
    return nn.Sequential(crest.FSN(), nn.Linear(6, 3))


def planes_seen(model):
    with SynapseSpy(model) as spy:
        model(torch.rand(4, 6) + 0.2)
    return spy.binary["1"]


def test_restores_the_model_after_an_exception_and_after_nesting(model):
    with crest.spiking(model):
        with pytest.raises(RuntimeError), crest.spiking(model):
            model(torch.randn(1, 99))
        assert planes_seen(model) == [True] * 5
    assert planes_seen(model) == [False]
    assert not model._forward_hooks


def test_copies_made_inside_are_ordinary(model):
    with crest.spiking(model):
        copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
        value = model[0](torch.ones(2))
    assert [planes_seen(duplicate) for duplicate in copies] == [[False], [False]]
    for duplicate in (copy.deepcopy(value), pickle.loads(pickle.dumps(value))):
        assert type(duplicate) is torch.Tensor
        assert repr(duplicate) == repr(value) == "tensor([0.9375, 0.9375])"


def test_inference_mode_notices_writes():
    x = torch.randn(2, 4, 5, 6)
    for between, on_spikes in [(write_to_base, False), (ON_SPIKES["cat"], True)]:
        model = Probe(between)
        expected = model(x)
        model.last.register_forward_pre_hook(
            lambda layer, inputs, on_spikes=on_spikes: check_has_trains(inputs[0], on_spikes)
        )
        with torch.inference_mode(), crest.spiking(model):
            torch.testing.assert_close(model(x), expected)


def check_has_trains(value, expected):
    from crest_plugin.nn.spike_tensor import trains_of

    assert bool(trains_of(value)) == expected


def test_a_compiled_model_runs_on_spikes_too(model):
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    compiled(torch.rand(4, 6))
    with crest.spiking(compiled), SynapseSpy(model) as spy:
        compiled(torch.rand(4, 6))
    assert spy.binary["1"] == [True] * 5


def test_backward_hooks_do_not_cut_the_gradient(model):
    model[0].register_full_backward_hook(lambda *_: None)
    check_modes_agree(model, torch.randn(4, 6, dtype=torch.float64))


def test_autocast_and_nan(model):
    x = torch.randn(4, 6)
    x[0, 0] = math.nan
    with torch.autocast("cpu", torch.bfloat16), torch.no_grad():
        expected = model(x)
        with crest.spiking(model):
            torch.testing.assert_close(model(x), expected, rtol=0, atol=0.03, equal_nan=True)


def test_a_model_without_few_spikes_neurons_is_refused():
    with pytest.raises(ValueError, match="convert"), crest.spiking(nn.ReLU()):
        pass
