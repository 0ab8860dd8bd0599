"""The transforms of detection and segmentation."""

import numpy as np
import pytest

from crest_plugin.tasks.detection.augment import BoxAugmentation
from crest_plugin.tasks.segmentation.augment import LabelledAugmentation
from crest_plugin.tasks.segmentation.features import EventFeatures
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


# What the bundled segmenter and every saved one were trained on: a neighbourhood's side in pixels,
# its reach in ms before and after, and the count at which its channel is full.
WHOLE_FRAME = 3 * 2**15
SCALES = [
    *[(1, 100, 50), (1, 1000, 100), (1, 8000, 800)],
    *[(3, 10, 50), (3, 50, 50), (3, 250, 225), (3, 8000, 7200)],
    *[(6, 25, 90), (6, 100, 360), (6, 500, 1800)],
    *[(12, 50, 720), (12, 250, 3600), (12, 1000, 10_000), (12, 8000, 10_000)],
    *[(24, 100, 5760), (24, 500, 10_000), (24, 8000, 10_000)],
    *[(48, 250, 10_000), (48, 8000, 10_000), (96, 100, 10_000), (96, 8000, 10_000)],
    (WHOLE_FRAME, 50, 10_000),
]


def test_features_are_counts_of_neighbours_in_any_order_and_for_any_rows():
    # Scattered events tell the wide and long scales apart, and a burst the narrow and brief ones.
    events = np.concatenate([noise(500, (200, 150), 20_000_000), noise(300, (3, 2), 1_500_000)])
    events = np.random.default_rng(0).permutation(events)
    transform = EventFeatures((200, 150))
    features = transform(events)
    x, y, t = (events[name].astype(int) for name in "xyt")
    for index, (side, reach, full) in enumerate(SCALES):
        near = abs(t - t[:, None]) <= reach * 1000
        # A neighbourhood is the event's own pixel, or the 3×3 cells around its own cell.
        cell, radius = (1, 0) if side == 1 else (side // 3, 1)
        for axis in (x // cell, y // cell):
            near &= abs(axis - axis[:, None]) <= radius
        scaled = np.minimum(np.log(near.sum(1)) / np.log(full), 1)
        np.testing.assert_allclose(features[:, 5 + index], scaled, atol=1e-6)
        np.testing.assert_allclose(
            features[:, 27 + index], near @ events["p"].astype(int) / near.sum(1), atol=1e-6
        )
    np.testing.assert_array_equal(features[:, 1:5].T, [x, y, (t - t.min()) // 1000, events["p"]])
    np.testing.assert_array_equal(transform(events, slice(100, 200)), features[100:200])
    assert transform(events[:0]).shape == (0, 49)
    with pytest.raises(ValueError, match="off the sensor"):
        EventFeatures((events["x"].max().item(), 150))(events)
