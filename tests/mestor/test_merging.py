import numpy as np
import pytest
import tonic
import torch

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import is_repeatable
from crest_plugin.storage.transforms import built, described


@pytest.mark.parametrize("length", [1, 3, 10, 12])
@pytest.mark.parametrize("steps", [1, 3, 5, 20])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_arrays_and_tensors_equal_a_slow_loop(length, steps, dim):
    frames = np.random.default_rng(0).integers(0, 256, (length, 2, 4), np.uint8)
    groups = [frames[start : start + steps] for start in range(0, length, steps)]
    expected = np.moveaxis([sum(group.astype(float)) / steps for group in groups], 0, dim)
    merge, frames = crest.MergeSteps(steps, dim), np.moveaxis(frames, 0, dim)
    for merged in (merge(frames), merge(torch.from_numpy(frames)).numpy()):
        assert merged.dtype == np.float32
        np.testing.assert_allclose(merged, expected, rtol=1e-6)


def test_the_gradient_the_device_and_no_frames_at_all():
    frames = torch.rand(2, 7, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(crest.MergeSteps(3, dim=1), frames)
    assert crest.MergeSteps(3)(torch.empty(7, 2, device="meta")).is_meta
    assert crest.MergeSteps(3)(np.zeros((0, 2))).shape == (0, 2)


def test_it_is_saved_and_repeatable():
    steps = [tonic.transforms.ToFrame((4, 4, 2), n_time_bins=6), crest.MergeSteps(np.int64(3))]
    transform = tonic.transforms.Compose(steps)
    assert described(transform)[1] == {"name": "MergeSteps", "steps": 3, "dim": 0}
    assert built(described(transform)).transforms == steps
    assert is_repeatable(transform)


def test_refusals():
    with pytest.raises(InputError, match="steps must be a whole number"):
        crest.MergeSteps(0)
    with pytest.raises(InputError, match="not events; put it after"):
        crest.MergeSteps(2)(np.zeros(4, [("t", int)]))
    with pytest.raises(InputError, match=r"dim=2, but frames are \[4, 3\]"):
        crest.MergeSteps(2, dim=2)(torch.zeros(4, 3))
