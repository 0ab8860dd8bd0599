"""From what users hand over as data to data sets, and to their parts."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.files import MissingSplitError
from crest_plugin.datasets.foreign import sample_of, wrapped_sets
from crest_plugin.datasets.splits import evenly, hold_out
from crest_plugin.datasets.table import name_of, open_dataset
from crest_plugin.errors import InputError
from crest_plugin.models.origin import Origin
from crest_plugin.models.preprocessing import (
    Transform,
    composed,
    is_events,
    steps_of,
    without_augmentation,
)
from crest_plugin.tasks.task import Subset, Task

# Enough to show that two sets overlap. A file's digest is quick, and others need their events.
_MOST_DIGESTS_OF_FILES, _MOST_DIGESTS_OF_SAMPLES = 50_000, 1000


class Folder(NamedTuple):
    """A data set's folder, and the options that it gets if it takes them."""

    root: Path
    defaults: Mapping[str, Any]

    def split(self, name: str, task: Task, origin: Origin) -> Any:
        """That split, opened as ``origin`` says."""
        arguments = (task.name, origin.options, self.defaults)
        return open_dataset(origin.dataset, self.root, name, *arguments)

    def validation(self, task: Task, origin: Origin) -> Any:
        """The validation split, if there is one and it is to be used, or else None."""
        try:
            return self.split("val", task, origin) if origin.validation_split else None
        except MissingSplitError:
            return None


def is_path(dataset: object) -> bool:
    """Whether this names a folder or a file."""
    return isinstance(dataset, str | PathLike)


def first_sample(dataset: Any) -> tuple[np.ndarray, Any]:
    """Of a data set that must have a length, an index and a sample."""
    if isinstance(dataset, data.DataLoader):
        raise InputError("give the data set itself, loader.dataset, rather than its DataLoader")
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise InputError(
            f"a {type(dataset).__name__} is no data set; give one with a length and an index, "
            "such as a list of (events, label)"
        )
    if not len(dataset):
        raise InputError("the data set has no samples")
    return sample_of(dataset, 0)


def separated(dataset: Any) -> tuple[Any, list[Transform]]:
    """The data set without its transform, and that transform's steps.

    One that gives frames all the same, as a cache does, is left whole.
    """
    first_sample(dataset)
    bare, steps = _without_transform(dataset)
    events, _ = sample_of(bare, 0)
    if is_events(events):
        return bare, steps
    if events.ndim == 2 and events.shape[1] in (3, 4):
        raise InputError(
            f"a sample of {list(events.shape)} looks like events without names for its columns; "
            "tonic.io.make_structured_array(x, y, t, p) names them"
        )
    layers = reversed(list(wrapped_sets(dataset)))
    return dataset, [step for layer in layers for step in _own_steps(layer)]


def as_the_model_reads(dataset: Any, transform: Transform | None) -> Any:
    """The data set, less a transform of its own with which the model's ``transform`` starts."""
    bare, steps = separated(dataset)
    kept = without_augmentation(composed(steps))
    return bare if starts_with(steps_of(transform), steps_of(kept)) else dataset


def starts_with(steps: list[Transform], start: list[Transform]) -> bool:
    """Whether these steps begin with the same as ``start``."""
    return list(map(repr, steps[: len(start)])) == list(map(repr, start))


def adopted(dataset: Any, task: Task) -> EventDataset:
    """The data set as one of ours, which must be labelled for the task."""
    events, label = first_sample(dataset)
    is_ours = isinstance(dataset, EventDataset)
    is_changed = is_ours and (dataset.transform or dataset.target_transform or dataset.transforms)
    if not task.recognises(events, label):
        raise InputError(
            f"the data's labels, of type {type(label).__name__} and shape {list(np.shape(label))}, "
            f"are not for {task.name}; give other data or another model"
        )
    return dataset if is_ours and not is_changed else task.adopt(dataset)


def divided(
    training: EventDataset, validation: EventDataset | None, task: Task, share: float
) -> tuple[Subset, Subset | None]:
    """What to train and to validate on. Without a validation set, blocks are held out."""
    if validation is not None:
        return whole(training), whole(validation)
    if not share:
        return whole(training), None
    try:
        kept, held = hold_out(task.strata(training), share)
    except InputError as error:
        raise InputError(f"{error}; give more, or set validation_share=0") from error
    return Subset(training, kept), Subset(training, held)


def whole(dataset: EventDataset) -> Subset:
    """All of a data set's samples."""
    return Subset(dataset, np.arange(len(dataset)))


def digests_of(dataset: EventDataset) -> list[str]:
    """Of all the recordings, or of many that are evenly spaced."""
    if dataset.data and len(dataset.data) <= _MOST_DIGESTS_OF_FILES:
        return dataset.sample_digests()
    most = _MOST_DIGESTS_OF_FILES if dataset.data else _MOST_DIGESTS_OF_SAMPLES
    return dataset.sample_digests(evenly(np.arange(len(dataset)), most).tolist())


def named_after(origin: Origin, dataset: Any, task: Task) -> Origin:
    """``origin`` with the name and the options that would open a folder like this data set's."""
    *_, innermost = wrapped_sets(dataset)
    options = (
        innermost.hints.given()
        if isinstance(innermost, EventDataset) and hasattr(innermost, "hints")
        else {}
    )
    return replace(origin, dataset=name_of(innermost, task.name), options=options)


def _without_transform(dataset: Any) -> tuple[Any, list[Transform]]:
    if type(dataset) is data.Subset:
        inner, steps = _without_transform(dataset.dataset)
        return data.Subset(inner, dataset.indices), steps
    steps = _own_steps(dataset)
    if not steps or getattr(dataset, "transforms", None):  # those expect what it makes
        return dataset, []
    bare = copy(dataset)
    bare.transform = None
    try:
        sample_of(bare, 0)
    except TypeError:  # it calls its transform without asking whether it has one
        bare.transform = np.asarray
    return bare, steps


def _own_steps(dataset: Any) -> list[Transform]:
    transform = getattr(dataset, "__dict__", {}).get("transform")
    return steps_of(transform) if callable(transform) else []
