import numpy as np
import pytest

from crest_plugin.metrics import EventScores, boxes_to_events, events_to_boxes
from crest_plugin.tasks.segmentation.clusters import target_boxes
from tests.recordings import as_events, noise


def test_scores_equal_counts_of_sets_and_sum_over_processes():
    rng, parts = np.random.default_rng(0), [EventScores((6, 5)), EventScores((6, 5))]
    hits = union = true = pixels = 0
    detected, targets, false = set(), set(), set()
    for recording, span in enumerate([120_000, 400_000]):
        events, ids, p = (
            noise(300, (6, 5), span, recording),
            rng.integers(-9, 9, 300).clip(0),
            rng.random(300),
        )
        parts[recording].update(p, ids, events)
        pixels += 30 * (span // 50_000 + bool(span % 50_000))
        for (x, y, t, _), target, marked in zip(events.tolist(), ids, p >= 0.9, strict=True):
            hits, union, true = (
                hits + (marked and target > 0),
                union + (marked or target > 0),
                true + (target > 0),
            )
            key = (recording, t // 50_000)
            targets |= {(*key, target)} if target else set()
            detected |= {(*key, target)} if target and marked else set()
            false |= {(*key, x, y)} if marked and not target else set()
    parts[0].merge_state(parts[1])
    expected = {
        "iou": hits / union,
        "acc": hits / true,
        "pd": len(detected) / len(targets),
        "fa": len(false) / pixels,
    }
    assert {name: float(share) for name, share in parts[0].compute().items()} == pytest.approx(
        expected
    )


def test_no_events_score_zero_and_logits_are_refused():
    scores, events = EventScores((6, 5)), noise(2, (6, 5), 9)
    scores.update(np.zeros(0), np.zeros(0), events[:0])
    assert not any(scores.compute().values())
    with pytest.raises(ValueError, match="sigmoid"):
        scores.update([3.0, -1], [0, 1], events)


def test_events_to_boxes_and_back():
    x, y = [5, 7, 6, 8, 6, 20], [2, 3, 3, 3, 3, 20]
    events = as_events(x, y, [0, 49_999, 10, 10, 50_000, 7], 0)
    boxes = events_to_boxes(events, np.array([4, 4, 0, 0, 4, 2]))
    assert boxes[["t", "x", "y", "w", "h", "track_id"]].tolist() == [
        (50_000, 20, 20, 1, 1, 2),
        (50_000, 5, 2, 3, 2, 4),
        (100_000, 6, 3, 1, 1, 4),
    ]
    assert boxes_to_events(boxes[1:2], events).tolist() == [True, True, True, False, False, False]
    assert len(events_to_boxes(events, np.zeros(6, int))) == 0


def test_marked_events_cluster_within_a_window():
    events = as_events([5, 9, 14, 9], [2, 6, 6, 6], [0, 1, 2, 50_000], 0)
    found = target_boxes(events)[["t", "x", "w", "h"]].tolist()
    assert found == [(50_000, 5, 5, 5), (50_000, 14, 1, 1), (100_000, 9, 1, 1)]
    assert len(target_boxes(events[:0])) == 0


def test_a_column_of_predicts_rows_is_scored_as_it_is():
    rows = np.zeros(3, [("label", "u1"), ("probability", "<f4")])  # so its stride is no float's
    rows["probability"], metric = [1.0, 1.0, 0.0], EventScores((6, 5))
    metric.update(rows["probability"], np.array([1, 0, 1]), noise(3, (6, 5), 1000, 0))
    assert float(metric.compute()["iou"]) == pytest.approx(1 / 3)
