import numpy as np
import pytest

from crest_plugin.datasets import MovingShapes
from crest_plugin.datasets.simulator import record


def test_a_pixel_fires_once_for_each_threshold_it_crosses():
    video = np.zeros((4, 1, 2))
    video[:, 0, 1] = [0, 0.6, 1.1, 0.4]
    events = record(video, 300, threshold=0.25, noise_hz=0, rng=np.random.default_rng(0))
    assert events["x"].tolist() == [1] * 6
    assert events["p"].tolist() == [1, 1, 1, 1, 0, 0]
    assert (events["t"] // 100).tolist() == [0, 0, 1, 1, 2, 2]


def test_a_still_scene_gives_noise_at_its_rate():
    events = record(np.zeros((3, 50, 50)), 10**6, 0.25, noise_hz=4, rng=np.random.default_rng(0))
    assert len(events) == pytest.approx(10_000, rel=0.05)


def test_samples_are_fixed_by_split_and_index():
    events = MovingShapes(4)[1][0]
    assert np.array_equal(events, MovingShapes(9)[1][0])
    assert not np.array_equal(events, MovingShapes(4, "test")[1][0])
