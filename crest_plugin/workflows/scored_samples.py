"""The samples that a model is scored on, and whether it has met them in training."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.foreign import AnyDataset
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import (
    composed,
    is_augmentation,
    without_augmentation,
)
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Subset, Task
from crest_plugin.workflows import data
from crest_plugin.workflows.own_transforms import as_the_model_reads, separated
from crest_plugin.workflows.sensors import refuse_unknown_orientation

_CHANCE_OVERLAP = 0.01  # N-CARS itself holds a few samples twice


def samples_to_score(
    model: TrainedModel, dataset: data.Source, split: str, options: Mapping[str, Any]
) -> tuple[str, Subset]:
    """The split's true name, and its samples. A folder is opened with ``options``."""
    task = task_named(model.task)
    if isinstance(dataset, str | PathLike):
        return split, _split_of(model, task, Path(dataset), split, options)
    if options or split != "test":
        raise InputError(
            f"{next(iter(options), 'split')} is for a folder, not for an open data set"
        )
    subset = data.whole(data.adopted(_as_it_is_scored(model, dataset), task))
    return "train" if _was_trained_on(model, subset.dataset) else "test", subset


def _as_it_is_scored(model: TrainedModel, dataset: AnyDataset) -> AnyDataset:
    """The data set, whose transform a model that has none takes over."""
    steps = separated(dataset).steps
    if model.transform is None and steps:
        model.transform = without_augmentation(composed(steps))
    read = as_the_model_reads(dataset, model.transform)
    if read is not dataset and (random := list(filter(is_augmentation, steps))):
        warnings.warn(
            f"evaluate leaves out the data set's {type(random[0]).__name__}, as it does all "
            "augmentation; to score changed samples, pass a list of them",
            stacklevel=4,
        )
    return read


def _split_of(
    model: TrainedModel, task: Task, root: Path, split: str, options: Mapping[str, Any]
) -> Subset:
    given = {name: option for name, option in options.items() if option is not None}
    origin = replace(model.origin, options=model.origin.options | given)
    folder = data.Folder(root, {"sensor_size": model.sensor_size})

    def opened(found: AnyDataset) -> EventDataset:
        dataset = data.adopted(as_the_model_reads(found, model.transform), task)
        refuse_unknown_orientation(model, dataset.data, origin.options.get("orientation"))
        return dataset

    if split == "test":
        dataset = opened(folder.split("test", task, origin))
        if _was_trained_on(model, dataset):
            raise InputError(
                f"the model was trained on recordings of {root}, so that is no test; give other "
                "recordings, or pass --split val"
            )
        return data.whole(dataset)
    if (validation := folder.validation(task, origin)) is not None:
        return data.whole(
            opened(validation if split == "val" else folder.split("train", task, origin))
        )
    dataset = opened(folder.split("train", task, origin))
    training, held = data.divided(dataset, None, task, origin.validation_share)
    if split == "train":
        return training
    if held is None:
        raise InputError("the model was trained without validation data; choose another --split")
    return held


def _was_trained_on(model: TrainedModel, dataset: EventDataset) -> bool:
    origin = model.origin
    if not origin.digests:  # as in format 1. Without files, a fingerprint tells only the labels.
        return bool(dataset.data) and origin.fingerprint == dataset.fingerprint()
    return is_among(dataset, origin.digests)


def is_among(dataset: EventDataset, digests: Iterable[str]) -> bool:
    """Whether more of its recordings have one of these digests than chance explains."""
    own = set(data.digests_of(dataset))
    return len(own.intersection(digests)) > _CHANCE_OVERLAP * len(own)
