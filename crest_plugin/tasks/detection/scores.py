"""A detector's scores."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from crest_plugin.checks import one_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.box_arrays import boxes_to_events
from crest_plugin.tasks.classes import class_numbers
from crest_plugin.tasks.detection.average_precision import PROTOCOLS, mean_average_precision
from crest_plugin.tasks.detection.prediction import sensor_boxes
from crest_plugin.tasks.detection.samples import Windows
from crest_plugin.tasks.running import batch_size
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Scoring
from crest_plugin.training.recipe import Recipe


def scoring(model: TrainedModel, subset: Subset, protocol: str | None = None) -> Scoring:
    """mAP, and AP by class. For all of EV-UAV's samples, also the scores of the events in boxes."""
    one_of("the protocol", protocol, (None, *PROTOCOLS))
    dataset, confidence = subset.dataset, model.prediction["confidence"]

    def scores(found: list[np.ndarray]) -> dict[str, Any]:
        figures = _box_scores(model.classes, subset, protocol, 1.0, found)
        figures["confidence"] = confidence  # never chosen on the data that is scored
        if hasattr(dataset, "recordings") and len(subset.rows) == len(dataset):
            figures |= _event_scores(dataset, found, confidence)
        return figures

    return _scoring(model, subset, scores)


def validation(model: TrainedModel, subset: Subset, recipe: Recipe) -> Scoring:
    """mAP, and the confidence with the best F-score."""
    scores = partial(_box_scores, model.classes, subset, None, recipe.recall_weight)
    scores([subset.dataset.targets[row].copy() for row in subset.rows])  # fails now if it would
    return _scoring(model, subset, scores)


def _scoring(model: TrainedModel, subset: Subset, scores: Callable[..., Any]) -> Scoring:
    def results(batch: list[Tensor], output: Callable[[Tensor], Tensor]) -> list[np.ndarray]:
        return [boxes for frames in batch for boxes in sensor_boxes(model, output(frames))]

    return Scoring(Windows(model, subset, model.transform), results, scores, batch_size(model))


def _box_scores(
    classes: list[str], subset: Subset, protocol: str | None, beta: float, found: list[np.ndarray]
) -> dict[str, Any]:
    """Each window's boxes get its time."""
    dataset, labels = subset.dataset, []
    numbers = class_numbers(dataset, classes)
    for row, boxes in zip(subset.rows, found, strict=True):
        boxes["t"] = dataset.samples[row][1]
        labels.append(dataset.targets[row].copy())
        labels[-1]["class_id"] = numbers[labels[-1]["class_id"]]
    figures = mean_average_precision(labels, found, protocol or dataset.protocol, beta)
    for key in ("class_ap", "class_ap50"):
        figures[key] = {classes[number]: score for number, score in figures[key].items()}
    return figures


def _event_scores(dataset: Any, found: Sequence[np.ndarray], confidence: float) -> dict[str, float]:
    from crest_plugin.tasks.event_scores import EventScores  # torchmetrics is slow to import

    metric, recordings = EventScores(dataset.sensor_size), dataset.recordings
    boxes = np.concatenate(found)
    origin = np.repeat([recording for recording, _ in dataset.samples], list(map(len, found)))
    is_sure = boxes["class_confidence"] >= confidence
    for index, ids in enumerate(recordings.ids):
        events = recordings.events(index)
        metric.update(boxes_to_events(boxes[is_sure & (origin == index)], events), ids, events)
    return {name: float(share) for name, share in metric.compute().items()}
