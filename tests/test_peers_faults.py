"""Faults that users of other spiking libraries report.

Tested elsewhere: ``torch.compile`` in ``nn/test_fsn.py``, an empty sample in ``Compose`` in
``transforms/test_mestor.py``, and a stale cache in ``training/test_frames.py``.
"""

import copy
import gc
import math
import weakref
from functools import partial

import onnxruntime
import pytest
import torch
from torch import nn

import crest_plugin as crest
from crest_plugin.snntorch import FewSpike
from crest_plugin.spikingjelly import FSNode
from tests.recordings import noise


@pytest.fixture(
    params=[crest.FSN, FSNode, partial(FewSpike, 0.9, init_hidden=True, decay=0)],
    ids=["FSN", "FSNode", "FewSpike"],
)
def build(request):
    return lambda: nn.Sequential(nn.Linear(5, 9), request.param(learn_alpha=True), nn.Linear(9, 2))


def test_a_forgotten_reset_and_a_changed_batch_size_change_nothing(build):
    model, x = build().double(), torch.randn(4, 5).double()
    first = model(x)
    for size in (7, 1):
        model(torch.randn(size, 5).double()).sum().backward()
    assert torch.equal(model(x), first)


@pytest.fixture(
    params=[
        partial(crest.FSN, decay=0.5),
        partial(FSNode, init_tau=2.0, merge_steps=3),
        partial(FewSpike, 0.9, learn_beta=True, init_hidden=True),
    ],
    ids=["FSN", "FSNode", "FewSpike"],
)
def remembering(request):
    return nn.Sequential(nn.Linear(5, 9), request.param(), nn.Linear(9, 2))


def test_with_memory_a_changed_batch_size_needs_a_reset(remembering):
    x = torch.randn(4, 5) * 3
    first = remembering(x)
    with pytest.raises(ValueError, match="before each new batch"):
        remembering(x[:1])
    crest.reset(remembering)
    torch.testing.assert_close(remembering(x[:1]), first[:1])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_with_memory_mixed_precision_keeps_the_state_in_float32(remembering, dtype, device):
    model, x = remembering.to(device), torch.randn(3, 64, 5, device=device) * 3
    with torch.autocast(device, dtype):
        output = torch.stack([model(step) for step in x])
    output.sum().backward()
    assert getattr(model[1], model[1].state_names[0]).dtype == torch.float32
    crest.reset(model)
    assert (output - torch.stack([model(step) for step in x])).abs().mean() < 0.01
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


def test_with_memory_a_model_in_mid_run_is_copied_at_rest(remembering):
    x = torch.randn(4, 5) * 3
    first = remembering(x)
    assert torch.equal(copy.deepcopy(remembering)(x), first)
    assert not torch.equal(remembering(x), first)


def test_neurons_are_freed(build):
    model = build()
    with crest.spiking(model):
        model(torch.randn(4, 5)).sum().backward()
    crest.profile(model, torch.randn(4, 5))
    neuron = weakref.ref(model[1])
    del model
    gc.collect()
    assert neuron() is None


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision(build, dtype, device):
    model, x = build().to(device), torch.randn(64, 5, device=device)
    with torch.autocast(device, dtype):
        output = model(x)
    output.sum().backward()
    assert (output - model(x)).abs().mean() < 0.01
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())


def test_data_parallel(build, device):
    model, x = build().to(device), torch.tensor([[0.25] * 5, [4.0] * 5], device=device)
    for layer in model[::2]:
        nn.init.constant_(layer.weight, 0.8)
        nn.init.zeros_(layer.bias)
    # Potentials of 1 and 16 give the values 0.9375 and 2.90625, from each of nine neurons.
    expected = torch.tensor([[6.75] * 2, [20.925] * 2], device=device)
    torch.testing.assert_close(nn.DataParallel(model)(x), expected)

    # What it does for each further GPU: a shallow copy, given the parameters as plain tensors.
    replica = model[1]._replicate_for_data_parallel()
    replica.log_gain = model[1].log_gain + math.log(2)  # α = 6, if the replica reads its own
    values = replica(torch.tensor([1.0, 16.0], device=device))
    values.sum().backward()
    assert values.tolist() == pytest.approx([0.9375, 5.8125])
    assert model[1].log_gain.grad.item() == pytest.approx((0.9375 - 1) + 5.8125)


def test_torchs_own_onnx_export(build, tmp_path):
    model, x = build().eval(), torch.randn(4, 5)
    torch.onnx.export(model, (x,), tmp_path / "a.onnx", input_names=["x"], dynamo=True)
    (output,) = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"x": x.numpy()})
    torch.testing.assert_close(torch.from_numpy(output), model(x))


@pytest.mark.parametrize(("count", "span"), [(1, 1), (5, 3)])
@pytest.mark.parametrize("duration", [None, 100_000])
def test_one_event_or_less_than_a_bin_gives_a_frame(count, span, duration):
    frame = crest.MESTOR((9, 7), duration=duration, normalize=False)(noise(count, (9, 7), span))
    assert (frame.shape, frame[1].sum()) == ((3, 7, 9), count)
