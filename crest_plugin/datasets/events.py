"""What all event data sets share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tonic

EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])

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
