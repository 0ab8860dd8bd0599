"""EV-UAV's files, whose events are labelled and whose time is in milliseconds."""

from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.arrays import EVUAV_COLUMNS, numpy_arrays
from crest_plugin.readers.columns import events_of
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Assumption

_LONGEST = 3600 * 10**6  # µs


def read_evuav(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The events in order of time, and each one's target id, which is 0 for background."""
    with numpy_arrays(path) as arrays:
        table = arrays.get("ev")
    if table is None or not set(table.dtype.names or ()) >= EVUAV_COLUMNS:
        raise InputError(
            f"{path} is not laid out as EV-UAV; it needs an array ev with the fields "
            "x, y, t, p, label and name"
        )
    table = table.take(np.argsort(table["t"], kind="stable"))
    columns = [table[name] for name in "xytp"]
    (events,) = events_of("xytp", [columns], path, Hints(time_unit="ms"), Assumption())
    if len(events) and not 0 <= events["t"][0] <= events["t"][-1] < _LONGEST:
        raise InputError(f"in {path}, t must be milliseconds from 0, for at most an hour")
    # The label decides; a target that was given no id gets one of its own.
    ids = np.where(table["name"] != 0, table["name"].astype(np.int16), np.iinfo(np.int16).max)
    return events, ids * (table["label"] != 0)
