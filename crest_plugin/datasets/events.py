"""What all event data sets share."""

import hashlib
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tonic

from crest_plugin.readers.dtype import EVENT_DTYPE

Transform = Callable[..., Any] | None


class EventDataset(tonic.Dataset):
    """Labelled recordings. A subclass fills ``targets`` and defines ``events``."""

    classes: list[str]
    sensor_size: tuple[int, int, int] | None = None
    dtype = EVENT_DTYPE
    ordering = EVENT_DTYPE.names

    def events(self, index: int) -> np.ndarray:
        """One sample's events, before any transform."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """A digest of the labels and the files' names and sizes, which a copy elsewhere shares."""
        files = [(os.path.basename(path), os.path.getsize(path)) for path in self.data]
        return hashlib.sha256(repr((self.classes, self.targets, files)).encode()).hexdigest()[:32]

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        target = self.targets[index]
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
