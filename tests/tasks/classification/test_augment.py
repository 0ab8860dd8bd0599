import numpy as np
import pytest
import torch

from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.classification.augment import DRAWS, FrameAugmentation


def augmented(frames, **settings):
    count = len(frames)
    return FrameAugmentation(**settings)(frames, torch.eye(count), torch.rand(count, DRAWS))


def test_flipping_alone_mirrors_some_frames_exactly():
    frames = torch.rand(32, 3, 6, 8)
    moved, _ = augmented(frames, flip=True)
    same, mirrored = ((moved == f).flatten(1).all(1) for f in (frames, frames.flip(-1)))
    assert (same ^ mirrored).all()
    assert 8 < mirrored.sum() < 24


def test_shifts_reach_their_limit_and_no_further():
    frames = torch.zeros(300, 1, 20, 20)
    frames[..., 10, 10] = 1
    assert augmented(frames, shift=0.2)[0].nonzero()[:, 2:].unique().tolist() == list(range(6, 15))


def test_a_quarter_turn_is_torchs():
    frames, draws = torch.rand(1, 2, 6, 6), torch.zeros(1, DRAWS)
    turned, _ = FrameAugmentation(degrees=90)(frames, torch.eye(1), draws)
    assert torch.equal(turned, frames.rot90(-1, (2, 3)))


def test_erasing_blanks_at_most_a_quarter_of_some_frames():
    blank = 1 - augmented(torch.ones(400, 1, 32, 32), erase=0.5)[0].mean((1, 2, 3))
    assert 0.4 < (blank > 0).float().mean() < 0.6
    assert 0.2 < blank.max() <= 0.25


def test_cutmix_labels_each_frame_by_whose_pixels_it_holds():
    owners = torch.arange(33.0).view(-1, 1, 1, 1).expand(-1, 1, 9, 12)
    mixed, shares = augmented(owners, cutmix=1.0)
    counted = torch.stack([frame.long().flatten().bincount(minlength=33) for frame in mixed])
    torch.testing.assert_close(shares, counted / (9 * 12))
    assert (shares.diagonal() < 1).sum() > 25


@pytest.fixture(params=["u8", "i4"])
def events(request):
    events = np.zeros(1000, [("t", request.param), ("x", "i2"), ("y", "i2"), ("p", "?")])
    events["t"], events["x"], events["y"] = np.arange(500, 1500), np.arange(1000), 7
    events["p"] = np.arange(1000) % 3 == 0
    events.flags.writeable = False
    return events


def variants(events, **settings):
    return [EventAugmentation(**settings)(events, np.random.default_rng(s)) for s in range(100)]


def test_cropping_keeps_one_stretch_of_time(events):
    cropped = variants(events, crop=0.5)
    assert all((np.diff(variant["t"]) == 1).all() for variant in cropped)
    assert 499 <= min(map(len, cropped)) < 550


def test_dropping_keeps_real_events_and_noise_stays_within_the_sample(events):
    thinned = variants(events, drop=0.5)
    assert all(set(variant.tolist()) <= set(events.tolist()) for variant in thinned)
    assert 450 < min(map(len, thinned)) < 560
    noisy = max(variants(events, noise=0.5), key=len)
    assert 1450 < len(noisy) <= 1500
    assert noisy[:1000].tolist() == events.tolist()
    assert set(noisy["y"][1000:]) == set(range(8))


def test_playing_backwards_swaps_polarities(events):
    backwards = variants(events, reverse=1)[0]
    assert backwards["t"].tolist() == events["t"][::-1].tolist()
    assert (backwards["p"] != events["p"]).all()
    assert (variants(events, reverse=1, swap_polarity=1)[0]["p"] == events["p"]).all()


def test_no_sample_is_left_empty(events):
    assert min(map(len, variants(events[:2], crop=0.9, drop=0.9))) >= 1
    assert len(variants(events[:0], noise=1)[0]) == 0
