"""COCO's mean average precision, under a named protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import by_time


@dataclass(frozen=True)
class _Filter:
    diagonal: int  # px
    side: int
    skipped: int = 500_000  # µs at the start of a recording

    def __call__(self, boxes: np.ndarray) -> np.ndarray:
        w, h = boxes["w"].astype(np.float64), boxes["h"].astype(np.float64)
        is_large = (w * w + h * h >= self.diagonal**2) & (w >= self.side) & (h >= self.side)
        return boxes[is_large & (boxes["t"] > self.skipped)]


PROTOCOLS = {"unfiltered": None, "prophesee": _Filter(30, 10), "prophesee-1mpx": _Filter(60, 20)}
_TOLERANCE = 50_000  # µs between a prediction and the label time that it belongs to


def mean_average_precision(
    labels: Sequence[np.ndarray],
    predictions: Sequence[np.ndarray],
    protocol: str,
    beta: float = 1.0,
) -> dict[str, Any]:
    """``map`` and ``map50`` as fractions, the ``protocol``, and the best F-score's ``confidence``.

    ``class_ap`` and ``class_ap50`` hold the same by ``class_id``, for each class with a true box.

    Args:
        labels: For each recording, its true boxes in Prophesee's layout.
        predictions: For each recording, the boxes found.
        protocol: ``"unfiltered"`` scores every box against those of the same time.
            ``"prophesee"`` drops the first 0.5 s, and boxes with a diagonal under 30 px or a side
            under 10 px (60 and 20 for ``"prophesee-1mpx"``). Each label time is then an image, with
            the predictions within 50 ms of it.
        beta: How many times more recall weighs than precision in that F-score, at an IoU of 0.5.
    """
    from faster_coco_eval import COCO, COCOeval_faster

    one_of("protocol", protocol, PROTOCOLS)
    if len(labels) != len(predictions):
        raise InputError(
            f"{len(labels)} recordings have labels, but {len(predictions)} predictions"
        )
    images = list(_images(labels, predictions, PROTOCOLS[protocol]))
    classes = sorted({number for true, _ in images for number in true["class_id"].tolist()})
    if not classes:
        raise InputError(f"no true box is left to score under the protocol {protocol!r}")
    true, found = (COCO(_as_coco(boxes, classes)) for boxes in zip(*images, strict=True))
    evaluation = COCOeval_faster(true, found, "bbox")
    evaluation.params.areaRng, evaluation.params.areaRngLbl = [[0, np.inf]], ["all"]
    evaluation.params.maxDets = [100]
    evaluation.evaluate()
    evaluation.accumulate()
    # By IoU threshold, recall and class.
    precision, scores = (evaluation.eval[key][..., 0, 0] for key in ("precision", "scores"))
    recall = np.asarray(evaluation.params.recThrs)[:, None]
    f_score = precision[0] * recall / np.maximum(beta**2 * precision[0] + recall, 1e-9)
    best = scores[0][f_score.argmax(0), range(len(classes))][f_score.max(0) > 0]
    return {
        "protocol": protocol,
        "map": float(precision.mean()),
        "map50": float(precision[0].mean()),
        "class_ap": dict(zip(classes, precision.mean((0, 1)).tolist(), strict=True)),
        "class_ap50": dict(zip(classes, precision[0].mean(0).tolist(), strict=True)),
        "confidence": float(best.mean()) if len(best) else 0.5,
    }


def _images(
    labels: Sequence[np.ndarray], predictions: Sequence[np.ndarray], keep: _Filter | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for true, found in zip(labels, predictions, strict=True):
        if keep:
            true, found = keep(true), keep(found)
        times = np.unique(true["t"]) if keep else np.union1d(true["t"], found["t"])
        near = by_time(found, times, _TOLERANCE if keep else 0)
        yield from zip(by_time(true, times), near, strict=True)


def _as_coco(images: Sequence[np.ndarray], classes: list[int]) -> dict[str, Any]:
    fields = ["x", "y", "w", "h", "class_id", "class_confidence"]
    rows = ((image, *row) for image, boxes in enumerate(images) for row in boxes[fields].tolist())
    annotations = [
        {"id": number, "image_id": image, "category_id": label, "score": score}
        | {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0}
        for number, (image, x, y, w, h, label, score) in enumerate(rows, start=1)
    ]
    return {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": number} for number in classes],
        "annotations": annotations,
    }
