"""Faults that users of other spiking libraries report.

Tested elsewhere: ``torch.compile`` in ``nn/test_fsn.py``, an empty sample in ``Compose`` in
``transforms/test_mestor.py``, and a stale cache in ``training/test_frames.py``.
"""

import gc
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
    params=[crest.FSN, FSNode, partial(FewSpike, 0.9, init_hidden=True)],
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
    model, x = build().double().to(device), torch.randn(6, 5, device=device).double()
    torch.testing.assert_close(nn.DataParallel(model)(x), model(x))
    # What it does for each further GPU: a shallow copy, given the parameters as plain tensors.
    replica = model[1]._replicate_for_data_parallel()
    replica.log_gain = model[1].log_gain * 1
    replica(x).sum().backward()
    assert torch.equal(replica(x), model[1](x))
    assert model[1].log_gain.grad != 0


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
