"""Anyone's data set of ``(events, label)``, as one of ours."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset

from crest_plugin.checks import sides_of
from crest_plugin.datasets.digests import digests_of_events
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.segments import SegmentDataset, checked_ids
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import as_events

_TRIED = 32  # samples that stand for all
_MOST_CLASSES = 10**5


class AnyDataset(Protocol):
    """Anything with a length whose samples are ``(events, label)``, such as a list."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class Foreign(EventDataset):
    """``targets`` are its labels as they come. Its samples may be frames already."""

    def __init__(self, dataset: AnyDataset) -> None:
        super().__init__("")
        self.original = dataset
        self.classes, self.names_its_classes = [], False
        self.targets = self._labels()

    def events(self, index: int) -> np.ndarray:
        return sample_of(self.original, index)[0]

    @cached_property
    def is_repeatable(self) -> bool:  # type: ignore[override]
        """Whether some samples, each read twice, show no augmentation."""
        return all(
            self.events(row).tobytes() == self.events(row).tobytes() for row in self._tried_rows()
        )

    def stated_sensor_size(self) -> tuple[int, int, int] | None:
        size = stated(self.original, "sensor_size")
        return None if size is None else (*sides_of("the data's sensor_size", size), 2)[:3]  # type: ignore[return-value]

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:  # type: ignore[override]
        """The one that it states, or else the smallest that holds every sample."""
        if size := self.stated_sensor_size():
            return size
        extents = [_extent(self.events(row)) for row in range(len(self))]
        width, height = np.max(extents, axis=0).tolist()
        return width, height, 2

    def fingerprint(self) -> str:
        digests = self.sample_digests(self._tried_rows())
        description = repr((self.classes, self._labels_as_text(), digests))
        return hashlib.sha256(description.encode()).hexdigest()[:32]

    def sample_digests(self, rows: Iterable[int] | None = None) -> list[str]:
        rows = range(len(self)) if rows is None else rows
        return digests_of_events(map(self.events, rows)) if self.is_repeatable else []

    def name_classes(self, numbers: np.ndarray) -> None:
        """Set ``classes`` for these labels: to the data set's own names, or else to numerals."""
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < _MOST_CLASSES:
            raise InputError(
                f"the labels run from {numbers.min()} to {numbers.max()}; number the classes from 0"
            )
        count, listed = int(numbers.max(initial=0)) + 1, stated(self.original, "classes")
        is_changed = stated(self.original, "target_transform") is not None
        names = [] if listed is None or is_changed else list(map(_text, listed))
        self.names_its_classes = len(set(names)) == len(names) >= count
        self.numbers_its_classes = True
        self.classes = names if self.names_its_classes else [str(n) for n in range(count)]

    def _labels(self) -> list[Any]:
        return [sample_of(self.original, row)[1] for row in range(len(self.original))]

    def _labels_as_text(self) -> str:
        digest = hashlib.sha256()
        for label in self.targets:
            digest.update(repr(np.asarray(label).tolist()).encode())
        return digest.hexdigest()

    def _tried_rows(self) -> list[int]:
        return evenly(np.arange(len(self.original)), _TRIED).tolist()


class ForeignClasses(Foreign):
    """A label is a class's number or its name."""

    def __init__(self, dataset: AnyDataset) -> None:
        super().__init__(dataset)
        labels = self.targets
        if all(isinstance(label, str) for label in labels):
            self.classes, self.names_its_classes = sorted(set(labels)), True
            numbers = {name: number for number, name in enumerate(self.classes)}
            self.targets = [numbers[label] for label in labels]
            return
        for row, label in enumerate(labels):
            if not (isinstance(label, int | float) and float(label).is_integer()):
                raise InputError(
                    f"sample {row} has the label {label!r:.40}; give all samples a class's number, "
                    "or all its name"
                )
        self.targets = list(map(int, labels))
        self.name_classes(np.array(self.targets))

    def _labels(self) -> list[Any]:
        listed = _listed_labels(self.original)  # which spares reading every sample
        is_true = listed is not None and all(
            listed[row] == single_label(sample_of(self.original, row)[1])
            for row in self._tried_rows()
        )
        return listed if listed and is_true else list(map(single_label, super()._labels()))


class ForeignSegments(Foreign, SegmentDataset):
    """A label is each event's target id, or 0 for background."""

    def __init__(self, dataset: AnyDataset) -> None:
        super().__init__(dataset)
        self.classes = SegmentDataset.classes
        self.hold(self.targets)
        if not self.is_repeatable:
            raise InputError("the samples change from one reading to the next; use augment instead")

    def events(self, index: int) -> np.ndarray:
        """In our own type and in order of time, as the labels are."""
        events = as_events(super().events(index), Path(self.source(index)))
        return events.take(np.argsort(events["t"], kind="stable"))

    def _labels(self) -> list[Any]:
        labels = []
        for row in range(len(self.original)):
            events, label = sample_of(self.original, row)
            if not set("xytp") <= set(events.dtype.names or ()):
                raise InputError(f"sample {row} needs events with x, y, t and p to be segmented")
            ids = checked_ids(label, len(events), f"the label of sample {row}")
            labels.append(ids[np.argsort(events["t"], kind="stable")])
        return labels

    def _labels_as_text(self) -> str:
        return SegmentDataset._labels_as_text(self)


def sample_of(dataset: AnyDataset, index: int) -> tuple[np.ndarray, Any]:
    """A sample's events or frame, as an array, and its label."""
    sample = dataset[int(index)]
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        raise InputError(f"sample {index} is no pair of events and label, as Tonic's samples are")
    events = as_array(sample[0])
    if not isinstance(events, np.ndarray):
        raise InputError(
            f"sample {index} starts with a {type(events).__name__}; give a structured array of "
            "events, or a frame"
        )
    return events.ravel() if events.dtype.names else events, sample[1]


def as_array(sample: Any) -> Any:
    """A tensor as NumPy's array, and anything else as it is."""
    return sample.to_dense().numpy(force=True) if torch.is_tensor(sample) else sample


def wrapped_sets(dataset: Any) -> Iterator[Any]:
    """The data set, then those that it wraps, as ``Subset`` and Tonic's caches do."""
    while dataset is not None:
        yield dataset
        dataset = getattr(dataset, "dataset", None)


def stated(dataset: Any, name: str) -> Any:
    """The attribute of the data set or of one that it wraps, or None."""
    for layer in wrapped_sets(dataset):
        if (attribute := getattr(layer, name, None)) is not None:
            return attribute
        if isinstance(layer, ConcatDataset):  # whose parts must agree
            found = [stated(part, name) for part in layer.datasets]
            return found[0] if len(set(map(repr, found))) == 1 else None
    return None


def _listed_labels(dataset: Any) -> list[Any] | None:
    if isinstance(dataset, Subset):
        labels = _listed_labels(dataset.dataset)
        return labels and [labels[index] for index in dataset.indices]
    targets = getattr(dataset, "targets", None)
    joint = getattr(dataset, "transforms", None)
    is_joint = joint and type(joint).__name__ != "StandardTransform"  # torchvision's, of the two
    is_changed = is_joint or getattr(dataset, "target_transform", None)
    if targets is None or is_changed or len(targets) != len(dataset):
        return None
    return list(map(single_label, targets))


def single_label(label: Any) -> Any:
    """A label of one element as Python's own type, a one-hot one as its number, or else a list."""
    array = np.asarray(label)
    if array.ndim == 1 and array.size > 1 and array.dtype.kind in "iubf":
        hot = np.flatnonzero(array)
        if len(hot) == 1 and array[hot[0]] == 1:
            return int(hot[0])
    label = array.item() if array.size == 1 else array.tolist()
    return _text(label) if isinstance(label, bytes) else label


def _text(name: Any) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _extent(events: np.ndarray) -> list[int]:
    if not events.dtype.names:
        raise InputError("these samples are frames, which tell no sensor_size")
    names = events.dtype.names
    return [int(events[axis].max(initial=0)) + 1 if axis in names else 1 for axis in "xy"]
