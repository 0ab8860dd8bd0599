"""The transforms of detection and segmentation."""

import numpy as np
import pytest

from crest_plugin.transforms import event_features
from crest_plugin.transforms.augment_boxes import BoxAugmentation
from crest_plugin.transforms.augment_labelled import LabelledAugmentation
from crest_plugin.transforms.event_features import EventFeatures
from tests.recordings import noise


def painted():
    frame = np.zeros((2, 60, 80), np.float32)
    frame[0, 20:36, 10:40] = 1
    return frame, np.array([[3.0, 10, 20, 40, 36]])


@pytest.mark.parametrize(
    ("settings", "slack"),
    [
        ({"shift": 0.3, "flip": True, "turn": True}, 0),
        ({"crop_size": 48, "flip": True, "turn": True}, 0),
        ({"zoom": 0.3, "flip": True}, 0.51),
        ({"degrees": 20}, 1.5),
    ],
)
def test_boxes_move_with_their_pixels(settings, slack):
    seen = set()
    for seed in range(30):
        frame, boxes = BoxAugmentation(**settings)(painted(), painted, np.random.default_rng(seed))
        for label, *corners in boxes:
            y, x = frame[0].nonzero()
            extent = [x.min(), y.min(), x.max() + 1, y.max() + 1]
            assert [label, *corners] == pytest.approx([3, *extent], abs=slack)
            seen.add(tuple(extent))
    assert len(seen) > 10


def test_a_mosaic_boxes_what_each_tile_shows():
    counts = []
    for seed in range(20):
        frame, boxes = BoxAugmentation(mosaic=1)(painted(), painted, np.random.default_rng(seed))
        counts.append(len(boxes))
        assert all(frame[0, y1:y2, x1:x2].all() for _, x1, y1, x2, y2 in boxes.astype(int))
    assert max(counts) >= 3


def test_labels_stay_with_their_events():
    events = noise(500, (40, 30), 10**6)
    changes = LabelledAugmentation(True, True, stretch=0.5, drop=0.5, reverse=0.5)
    is_central = lambda e: (abs(e["x"] - 19.5) < 8) & (abs(e["y"] - 14.5) < 5)  # noqa: E731
    for seed in range(10):
        changed, labels = changes(events, is_central(events), (40, 30), np.random.default_rng(seed))
        np.testing.assert_array_equal(labels, is_central(changed))
        assert (np.diff(changed["t"]) >= 0).all()
        assert 200 < len(changed) <= 500


def test_features_are_counts_of_neighbours_in_any_order_and_for_any_rows():
    events = np.random.default_rng(0).permutation(noise(600, (70, 50), 3_000_000))
    transform = EventFeatures((70, 50))
    features = transform(events)
    x, y, t = (events[name].astype(int) for name in "xyt")
    for index, (shift, radius, reach) in enumerate(event_features._SCALES):
        near = abs(t - t[:, None]) <= reach
        for axis in (x >> shift, y >> shift):
            near &= abs(axis - axis[:, None]) <= radius
        scaled = np.minimum(np.log(near.sum(1)) / event_features._FULL_SCALE[index], 1)
        np.testing.assert_allclose(features[:, 5 + index], scaled, atol=1e-6)
        np.testing.assert_allclose(
            features[:, 27 + index], near @ events["p"].astype(int) / near.sum(1), atol=1e-6
        )
    np.testing.assert_array_equal(features[:, 1:5].T, [x, y, (t - t.min()) // 1000, events["p"]])
    np.testing.assert_array_equal(transform(events, slice(100, 200)), features[100:200])
    assert transform(events[:0]).shape == (0, 49)
    with pytest.raises(ValueError, match="off the sensor"):
        EventFeatures((69, 50))(events)
