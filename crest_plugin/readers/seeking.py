"""A span of time from a recording that is too large to load."""

from bisect import bisect_left
from typing import Protocol

import numpy as np

_BLOCK = 4096  # events


class Seekable(Protocol):
    """Events that can be read by slices."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> np.ndarray: ...

    def times(self, rows: slice) -> np.ndarray:
        """The times of ``rows``, in µs."""


def between(source: Seekable, start: int, stop: int) -> np.ndarray:
    """The events with start ≤ t < stop. They may be out of order by some thousand places."""

    def typical_time(row: int) -> int:
        return int(np.median(source.times(slice(row, row + 9))))  # one stray time cannot mislead

    rows = range(0, len(source), _BLOCK)
    first, last = (bisect_left(rows, time, key=typical_time) for time in (start, stop))
    events = source[max(0, first - 2) * _BLOCK : (last + 1) * _BLOCK]
    return events.compress((events["t"] >= start) & (events["t"] < stop))
