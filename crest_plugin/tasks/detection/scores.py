"""Scoring a trained detector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.evuav import EVUAVBoxes
from crest_plugin.metrics import EventScores, boxes_to_events, mean_average_precision
from crest_plugin.tasks.detection.prediction import sensor_boxes
from crest_plugin.tasks.detection.samples import Windows
from crest_plugin.tasks.running import frame_batches, run_over


def score_boxes(
    model: Any, dataset: BoxDataset, rows: np.ndarray, on_spikes: bool, protocol: str | None = None
) -> dict[str, Any]:
    """mAP of the samples ``rows``. For all of EV-UAV's, also the scores of the events in boxes."""
    windows = Windows(dataset, model.transform, rows)
    found: list[np.ndarray] = []
    batches = frame_batches(model, windows)
    extras = run_over(model, batches, on_spikes, lambda out: found.extend(sensor_boxes(model, out)))
    scores = box_scores(windows, found, protocol, model.classes)
    scores["confidence"] = model.card.prediction["confidence"]  # never chosen on the data scored
    if isinstance(dataset, EVUAVBoxes) and len(rows) == len(dataset):
        scores |= _event_scores(dataset, found, scores["confidence"])
    return scores | extras


def box_scores(
    windows: Windows,
    found: Sequence[np.ndarray],
    protocol: str | None = None,
    classes: list[str] | None = None,
    beta: float = 1.0,
) -> dict[str, Any]:
    """mAP of each window's boxes, which get its time. ``classes`` are those of the model."""
    dataset, labels = windows.dataset, []
    numbers = np.array([(classes or dataset.classes).index(name) for name in dataset.classes])
    for row, boxes in zip(windows.rows, found, strict=True):
        boxes["t"] = dataset.samples[row][1]
        labels.append(dataset.targets[row].copy())
        labels[-1]["class_id"] = numbers[labels[-1]["class_id"]]
    return mean_average_precision(labels, found, protocol or dataset.protocol, beta)


def _event_scores(
    dataset: EVUAVBoxes, found: Sequence[np.ndarray], confidence: float
) -> dict[str, float]:
    metric, recordings = EventScores(dataset.sensor_size), dataset.recordings
    boxes = np.concatenate(found)
    origin = np.repeat([recording for recording, _ in dataset.samples], list(map(len, found)))
    is_sure = boxes["class_confidence"] >= confidence
    for index, ids in enumerate(recordings.ids):
        events = recordings.events(index)
        metric.update(boxes_to_events(boxes[is_sure & (origin == index)], events), ids, events)
    return {name: float(share) for name, share in metric.compute().items()}
