"""The type of our event arrays: pixels, microseconds, and 0 for OFF or 1 for ON."""

from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.errors import InputError

EVENT_DTYPE = np.dtype([("x", np.int16), ("y", np.int16), ("t", np.int64), ("p", np.int8)])


def as_events(columns: Any, path: Path) -> np.ndarray:
    """The columns x, y, t and p as our own type, which must hold them exactly."""
    events = np.empty(len(columns["t"]), EVENT_DTYPE)
    for name, unit in {"x": "pixels", "y": "pixels", "t": "microseconds"}.items():
        with np.errstate(invalid="ignore"):
            events[name] = columns[name]
        always_fits = np.can_cast(columns[name].dtype, EVENT_DTYPE[name])
        if not (always_fits or np.array_equal(events[name], columns[name])):
            raise InputError(f"in {path}, {name} must be whole {unit} that fit {EVENT_DTYPE[name]}")
    events["p"] = columns["p"] > 0
    return events
