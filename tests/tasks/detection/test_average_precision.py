import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from crest_plugin.metrics import BOX_DTYPE, mean_average_precision


def boxes(*rows):
    """From rows of t, x, y, w, h, class and confidence."""
    return np.array([(*row[:6], 0, row[6]) for row in rows], BOX_DTYPE)


def coco(rows):
    index = COCO()
    index.dataset = {
        "images": [{"id": t} for t in range(30)],
        "categories": [{"id": number} for number in range(4)],
        "annotations": [
            {"id": i, "image_id": t, "category_id": kind, "bbox": box, "score": score}
            | {"area": box[2] * box[3], "iscrowd": 0}
            for i, (t, *box, kind, _, score) in enumerate(rows.tolist(), start=1)
        ],
    }
    index.createIndex()
    return index


@pytest.mark.parametrize("seed", range(3))
def test_map_agrees_with_pycocotools(seed):
    rng = np.random.default_rng(seed)
    true = boxes(
        *((rng.integers(25), *rng.uniform(2, 99, 4), rng.integers(3), 1) for _ in range(80))
    )
    found = rng.choice(true, 300)
    for name in "xywh":
        found[name] = np.abs(found[name] + rng.normal(0, 4, 300))
    found["t"][:60], found["class_id"][40:80] = rng.integers(30, size=60), rng.integers(4, size=40)
    found["class_confidence"] = rng.random(300)
    reference = COCOeval(coco(true), coco(found), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    scores = mean_average_precision([true], [found], "unfiltered")
    assert 0.05 < scores["map"] < scores["map50"] < 0.95
    assert [scores["map"], scores["map50"]] == pytest.approx(reference.stats[:2], abs=1e-9)


EASY = (9_000_000, 0, 0, 100, 100, 0, 0.9)


@pytest.mark.parametrize(
    ("protocol", "t", "w", "h", "counts"),
    [
        ("prophesee", 500_000, 50, 50, False),
        ("prophesee", 500_001, 50, 50, True),
        ("prophesee", 10**6, 18, 24, True),
        ("prophesee", 10**6, 18, 23.99, False),
        ("prophesee", 10**6, 10, 50, True),
        ("prophesee", 10**6, 9.99, 50, False),
        ("prophesee", 10**6, 50, 9.99, False),
        ("prophesee-1mpx", 10**6, 36, 48, True),
        ("prophesee-1mpx", 10**6, 36, 47.99, False),
        ("prophesee-1mpx", 10**6, 20, 99, True),
        ("prophesee-1mpx", 10**6, 99, 19.99, False),
        ("unfiltered", 0, 1, 1, True),
    ],
)
def test_the_filter_at_its_edges(protocol, t, w, h, counts):
    edge, beside = (t, 150, 0, w, h, 0, 1), (max(t, 500_001), *EASY[1:])
    missed = mean_average_precision([boxes(beside, edge)], [boxes(beside)], protocol)
    spurious = mean_average_precision([boxes(beside)], [boxes(beside, edge)], protocol)
    assert missed["protocol"] == protocol
    assert (missed["map"] < 0.6, spurious["map"] < 0.6) == (counts, counts)


@pytest.mark.parametrize(
    ("offset", "score"), [(50_000, 1), (-50_000, 1), (50_001, 0), (-50_001, 0)]
)
def test_predictions_belong_to_a_label_time_within_50_ms(offset, score):
    found = boxes((EASY[0] + offset, *EASY[1:]))
    assert mean_average_precision([boxes(EASY)], [found], "prophesee")["map"] == pytest.approx(
        score
    )


def test_recordings_stay_apart_and_nothing_to_score_is_an_error():
    assert (
        mean_average_precision([boxes(EASY), boxes()], [boxes(), boxes(EASY)], "unfiltered")["map"]
        == 0
    )
    assert mean_average_precision([boxes(EASY)], [boxes()], "unfiltered")["map"] == 0
    with pytest.raises(ValueError, match="no true box"):
        mean_average_precision([boxes((0, *EASY[1:]))], [boxes(EASY)], "prophesee")


def test_the_confidence_separates_hits_from_false_boxes():
    true = [(t, *EASY[1:6], score) for t, score in enumerate([0.9, 0.7, 0.6])]
    false = [(t, 200, 0, 5, 5, 0, 0.3) for t in range(3)]
    scores = mean_average_precision([boxes(*true)], [boxes(*true, *false)], "unfiltered")
    assert scores["confidence"] == pytest.approx(0.6)
    true.append((3, *EASY[1:6], 0.1))  # found only at the price of the false boxes
    for beta, confidence in {1: 0.6, 3: 0.1}.items():
        scores = mean_average_precision([boxes(*true)], [boxes(*true, *false)], "unfiltered", beta)
        assert scores["confidence"] == pytest.approx(confidence)
