"""Scoring a trained model on a data set's split."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.table import split_for, training_and_validation, validation_of
from crest_plugin.errors import InputError
from crest_plugin.storage.model_file import Card, load
from crest_plugin.tasks.classification.scores import score_classes
from crest_plugin.tasks.detection.average_precision import PROTOCOLS
from crest_plugin.tasks.detection.scores import score_boxes
from crest_plugin.tasks.segmentation.scores import score_events
from crest_plugin.training.hardware import Hardware

_SCORERS: dict[str, Callable[..., dict[str, Any]]] = {
    "classification": score_classes,
    "detection": score_boxes,
    "segmentation": score_events,
}


def evaluate(
    name_or_path: str,
    data: Path,
    split: str,
    on_spikes: bool,
    hardware: Hardware,
    protocol: str | None = None,
) -> dict[str, Any]:
    """Scores on the test split, or on the samples that the model was trained or validated on."""
    one_of("--split", split, ("test", "val", "train"))
    model: Any = load(name_or_path)
    card = model.card
    is_exported = not list(model.parameters())
    if on_spikes and (is_exported or card.network.get("neuron") == "relu"):
        kind = "an exported" if is_exported else "a ReLU"
        raise InputError(f"{name_or_path} is {kind} network, which has no spikes; omit --spiking")
    if protocol:
        one_of("--protocol", protocol, PROTOCOLS)
        if card.task != "detection":
            raise InputError(f"--protocol is for detectors, and {name_or_path} is none")
    dataset, rows = _samples(card, data, split)
    if unknown := [name for name in dataset.classes if name not in card.classes]:
        raise InputError(
            f"{data} has the class {unknown[0]!r}, but the model's are {', '.join(card.classes)}"
        )
    options = {"protocol": protocol} if protocol else {}
    scores = _SCORERS[card.task](model.to(hardware.device), dataset, rows, on_spikes, **options)
    return {"split": split, "samples": len(rows), **scores}


def _samples(card: Card, data: Path, split: str) -> tuple[EventDataset, np.ndarray]:
    if split == "val" and (dataset := validation_of(card, data)):
        return dataset, np.arange(len(dataset))
    dataset = split_for(card, data, "test" if split == "test" else "train")
    if split != "test":
        rows, _, held = training_and_validation(card, dataset, data)
        return dataset, held if split == "val" else rows
    if card.trained_on is not None and card.trained_on == dataset.fingerprint():
        raise InputError(
            f"the model was trained on {data}, so that is no test; give other recordings, "
            "or pass --split val"
        )
    return dataset, np.arange(len(dataset))
