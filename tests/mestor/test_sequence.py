import pickle
from dataclasses import replace
from fractions import Fraction
from math import ceil

import numpy as np
import pytest
import tonic
import torch

import crest_plugin as crest
from crest_plugin.errors import InputError
from crest_plugin.storage.transforms import built, described
from tests.mestor.test_batch import SAMPLES, as_rows
from tests.recordings import noise

SIZE = (13, 9)
SETTINGS = [
    {"n_frames": 1},
    {"n_frames": 7, "n_time_bins": 3},
    {"n_frames": 40, "n_time_bins": 1},
    {"n_frames": 4, "normalize": False, "polarity_bins": 2, "output_size": (5, 20)},
    {"n_frames": 3, "n_time_bins": 3, "duration": 900, "exponent": 0.5, "output_size": 7},
    {"n_frames": 2, "duration": 0},
    {"time_window": 12, "n_time_bins": 4, "channels": ["S"]},
    {"time_window": 400, "n_time_bins": 3, "duration": 1000, "channels": [], "polarity_bins": 1},
]


def slice_by_slice(transform, events):
    """Plain MESTOR on each slice, on a clock fine enough for the edges to be whole numbers."""
    t = events["t"] if len(events) else np.zeros(1, int)
    span = int(np.ptp(t) if transform.duration is None else transform.duration)
    count = transform.n_frames or max(1, ceil(span / transform.time_window))
    length = Fraction(span, count) if transform.n_frames else Fraction(transform.time_window)
    events = events.copy()
    events["t"] = (events["t"] - (t.max() - span)) * length.denominator
    length = length.numerator
    plain = replace(transform, n_frames=None, time_window=None, duration=length)
    frames = []
    for k in range(count):
        is_after = events["t"] > k * length if k and length else events["t"] >= 0
        is_inside = is_after & (events["t"] <= (k + 1) * length) & (length > 0 or k == count - 1)
        frames.append(plain(events[is_inside], end=(k + 1) * length))
    return np.stack(frames)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_each_frame_is_mestor_of_its_slice(options):
    transform = crest.MESTOR(SIZE, **options)
    for events in SAMPLES:
        expected = slice_by_slice(transform, events)
        assert transform.shape in (None, expected.shape)
        for given in (events, np.random.default_rng(0).permutation(events)):
            np.testing.assert_allclose(transform(given), expected, atol=1e-6, strict=True)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_a_batch_equals_its_padded_samples(options, device):
    transform, rows = crest.MESTOR(SIZE, **options), as_rows(SAMPLES)
    frames = transform.batch(rows[torch.randperm(len(rows))].to(device), len(SAMPLES))
    expected, _ = tonic.collation.PadTensors()([(transform(events), 0) for events in SAMPLES])
    torch.testing.assert_close(frames.cpu(), expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("slicing", [{"n_frames": 7}, {"time_window": 0.1}])
def test_no_event_is_dropped_at_an_edge_that_is_rounded(slicing):
    events = np.zeros(71, [("x", int), ("y", int), ("t", float), ("p", int)])
    events["t"] = 0.3 + np.arange(71) * 0.1
    frames = crest.MESTOR((1, 1), normalize=False, polarity_bins=2, **slicing)(events)
    assert frames[:, 1].sum() == frames[:, 3:].sum() == 71


def test_a_clip_may_end_late_and_its_times_may_be_huge():
    events, transform = noise(500, SIZE, 1000), crest.MESTOR(SIZE, normalize=False, n_frames=4)
    late = events.copy()
    late["t"] += 2**60
    np.testing.assert_array_equal(transform(late), transform(events))
    frames = replace(transform, duration=2000)(events, end=2000)
    assert frames[:2, 1].sum() == 500
    assert not frames[2:].any()


def test_the_frames_of_a_crop_share_its_extent():
    events = np.array([(5, 7, 0), (8, 7, 10)], [("x", int), ("y", int), ("t", int)])
    frames = crest.MESTOR(None, output_size=(1, 4), normalize=False, n_frames=2)(events)
    assert frames[:, 1, 0].tolist() == [[1, 0, 0, 0], [0, 0, 0, 1]]


def test_the_settings_are_saved_and_an_older_pickle_gives_one_frame():
    transform = crest.MESTOR(SIZE, time_window=50)
    assert built(described(transform)) == transform
    older = crest.MESTOR(SIZE)
    del vars(older)["n_frames"], vars(older)["time_window"]
    assert pickle.loads(pickle.dumps(older))(SAMPLES[0]).shape == (3, 9, 13)


def test_refusals():
    with pytest.raises(InputError, match="give only one"):
        crest.MESTOR(SIZE, n_frames=2, time_window=5)
    with pytest.raises(InputError, match="lengthen time_window"):
        crest.MESTOR(SIZE, time_window=1e-320)(SAMPLES[0])
    with pytest.raises(InputError, match="off the sensor"):
        crest.MESTOR((12, 9), n_frames=2)(SAMPLES[0])
    with pytest.raises(InputError, match="end is 5"):
        crest.MESTOR(SIZE, n_frames=2)(SAMPLES[0], end=5)
    events = np.zeros(3, [("x", int), ("y", int), ("t", float)])
    events["t"][1] = np.nan
    with pytest.raises(InputError, match="NaN or infinity in t"):
        crest.MESTOR(SIZE, n_frames=2)(events)
