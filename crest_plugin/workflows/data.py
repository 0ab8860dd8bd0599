"""From what users hand over as data to data sets, and to their parts."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch.utils import data

from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.files import MissingSplitError
from crest_plugin.datasets.foreign import AnyDataset, sample_of, wrapped_sets
from crest_plugin.datasets.splits import evenly, hold_out
from crest_plugin.datasets.table import name_of, open_dataset
from crest_plugin.errors import InputError
from crest_plugin.models.origin import Origin
from crest_plugin.readers.hints import Hints
from crest_plugin.tasks.table import task_for
from crest_plugin.tasks.task import Subset, Task
from crest_plugin.workflows.own_transforms import separated

Source = AnyDataset | str | PathLike[str]  # a data set, or its folder

# Enough to show that two sets overlap. A file's digest is quick, and others need their events.
_MOST_DIGESTS_OF_FILES, _MOST_DIGESTS_OF_SAMPLES = 50_000, 1000


class Folder(NamedTuple):
    """A data set's folder, and the options that it gets if it takes them."""

    root: Path
    defaults: Mapping[str, Any]

    def split(self, name: str, task: Task, origin: Origin) -> AnyDataset:
        """That split, opened as ``origin`` says."""
        arguments = (task.name, origin.options, self.defaults)
        return checked(open_dataset(origin.dataset, self.root, name, *arguments))

    def validation(self, task: Task, origin: Origin) -> AnyDataset | None:
        """The validation split, if there is one and it is to be used, or else None."""
        try:
            return self.split("val", task, origin) if origin.validation_split else None
        except MissingSplitError:
            return None


def with_samples(dataset: AnyDataset) -> AnyDataset:
    """The data set, which must have a length, an index and a sample. None is read."""
    if isinstance(dataset, data.DataLoader):
        raise InputError("give the data set itself, loader.dataset, rather than its DataLoader")
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise InputError(
            f"a {type(dataset).__name__} is no data set; give one with a length and an index, "
            "such as a list of (events, label)"
        )
    if not len(dataset):
        raise InputError("the data set has no samples")
    return dataset


def checked(dataset: AnyDataset) -> AnyDataset:
    """The data set, whose first sample must also be of use."""
    events, _ = sample_of(with_samples(dataset), 0)
    if events.ndim == 2 and events.shape[1] in (3, 4):
        raise InputError(
            f"a sample of {list(events.shape)} looks like events without names for its columns; "
            "tonic.io.make_structured_array(x, y, t, p) names them"
        )
    return dataset


def task_by_labels(dataset: AnyDataset) -> Task:
    """The task that the data set is labelled for."""
    return task_for(*sample_of(separated(checked(dataset)).dataset, 0))


def adopted(dataset: AnyDataset, task: Task) -> EventDataset:
    """The data set as one of ours, which must be labelled for the task."""
    events, label = sample_of(dataset, 0)
    if not task.recognises(events, label):
        raise InputError(
            f"the data's labels, of type {type(label).__name__} and shape {list(np.shape(label))}, "
            f"are not for {task.name}; give other data or another model"
        )
    if isinstance(dataset, EventDataset):
        changes = (dataset.transform, dataset.target_transform, dataset.transforms)
        if not any(changes):
            return dataset
    return task.adopt(dataset)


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


def named_after(origin: Origin, dataset: AnyDataset, task: Task) -> Origin:
    """``origin`` with the name and the options that would open a folder like this data set's."""
    *_, innermost = wrapped_sets(dataset)
    hints = getattr(innermost, "hints", None)
    options = hints.given() if isinstance(hints, Hints) else {}
    return replace(origin, dataset=name_of(innermost, task.name), options=options)
