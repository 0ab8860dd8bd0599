"""What all event data sets share."""

import hashlib
import os
from collections.abc import Callable, Iterable
from copy import copy
from os import PathLike
from typing import Any, Self

import numpy as np
import tonic

from crest_plugin.datasets.digests import digests_of_events, digests_of_files
from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE

Transform = Callable[..., Any] | None


class EventDataset(tonic.Dataset):
    """Labelled recordings. A subclass fills ``targets`` and defines ``events``."""

    classes: list[str]
    names_its_classes = True  # rather than only numbering them
    numbers_its_classes = False  # its labels came as numbers, and not as names that were sorted
    is_repeatable = True  # a sample is the same each time that it is read
    sensor_size: tuple[int, int, int] | None = None
    dtype = EVENT_DTYPE
    ordering = EVENT_DTYPE.names
    _by_sample: tuple[str, ...] = ()  # the lists that ``part`` cuts

    def __init__(
        self,
        root: str | PathLike[str],
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        super().__init__(str(root), transform, target_transform, transforms)
        self.location_on_system = os.path.expanduser(root)

    def events(self, index: int) -> np.ndarray:
        """One sample's events, before any transform."""
        raise NotImplementedError

    def part(self, rows: Iterable[int]) -> Self:
        """The samples ``rows`` as a data set of their own, with the same classes and sensor."""
        if not self._by_sample:
            raise InputError(f"a {type(self).__name__} cannot be divided; give each split a folder")
        part, rows = copy(self), list(rows)
        part.sensor_size = self.sensor_size  # which some find out from all of their files
        for name in self._by_sample:
            setattr(part, name, [getattr(self, name)[row] for row in rows])
        return part

    def stated_sensor_size(self) -> tuple[int, int, int] | None:
        """``sensor_size``, unless that is only how far the events reach."""
        return self.sensor_size

    def fingerprint(self) -> str:
        """A digest of the labels and the files' names and sizes, which a copy elsewhere shares."""
        files = [(os.path.basename(path), os.path.getsize(path)) for path in self.data]
        description = f"({self.classes!r}, {self._labels_as_text()}, {files!r})"
        return hashlib.sha256(description.encode()).hexdigest()[:32]

    def sample_digests(self, rows: Iterable[int] | None = None) -> list[str]:
        """12 hex digits for each recording behind the samples ``rows``, or behind all.

        They follow from content alone, so a renamed copy has the same. Recordings without events
        have none, since they are alike without being copies.
        """
        rows = range(len(self)) if rows is None else rows
        if not self.data:
            return digests_of_events(map(self.events, rows))
        return digests_of_files({row: self.data[row] for row in rows}, self.events)

    def source(self, index: int) -> str:
        """Where a sample comes from, for messages."""
        return self.data[index] if self.data else f"sample {index}"

    def _labels_as_text(self) -> str:
        return repr(self.targets)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        target = copy(self.targets[index])  # a transform may change it in place
        events = self.events(index)
        if self.transform is not None:
            events = self.transform(events)
        if self.target_transform is not None:
            target = self.target_transform(target)
        if self.transforms is not None:
            events, target = self.transforms(events, target)
        return events, target

    def __len__(self) -> int:
        return len(self.targets)
