"""One recording from a file, whatever its format."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import append_fields

from crest_plugin.errors import InputError
from crest_plugin.readers.arrays import hdf5_arrays, numpy_arrays, open_arrays
from crest_plugin.readers.cameras import CAMERA_FORMATS, is_metavision_hdf5, open_metavision_hdf5
from crest_plugin.readers.clock import in_words, timed, without_restart
from crest_plugin.readers.hints import HDF5_SUFFIXES, NUMPY_SUFFIXES, Hints
from crest_plugin.readers.hints import TEXT_SUFFIXES as TEXT_SUFFIXES
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.text import open_text


def read_events(
    path: str | PathLike[str],
    *,
    columns: str | None = None,
    time_unit: str | None = None,
    group: str | None = None,
    orientation: str | None = None,
) -> np.ndarray:
    """A recording as a structured array with fields x, y, t (int64 µs) and p (0 or 1).

    The ending decides the format: ``.dat``, ``.raw``, ``.aedat``, ``.aedat4``, ``.es``, ``.bin``,
    or a table in ``.npy``, ``.npz``, ``.h5``, ``.hdf5``, ``.txt``, ``.csv`` or ``.tsv``. A table
    that is ambiguous raises a ``ValueError`` that names the argument which settles it.

    Args:
        path: The file.
        columns: A table's column order, such as ``"txyp"``, with ``_`` for any other column.
        time_unit: A table's ``"s"``, ``"ms"``, ``"us"`` or ``"ns"``.
        group: The table's name, in an HDF5 or ``.npz`` file that holds several.
        orientation: ``"stored"`` for AEDAT 2's bits as they are, which jAER flips by chip. By
            default ``"upright"``: the origin is at top left, and p is 1 for ON.
    """
    return open_recording(path, Hints(columns, time_unit, group, orientation)).events()


def open_recording(
    path: str | PathLike[str], hints: Hints | None = None, window: int | None = None
) -> Recording:
    """The file, to be read in chunks, which raise if its clock restarts.

    ``window`` is the µs that a model sees at once. With it, they also raise for a table that
    states no time unit and would suit the model in another unit than µs.
    """
    recording = _opened(Path(path).expanduser(), hints or Hints())
    return replace(
        recording, chunks=lambda: without_restart(timed(recording, window), recording.path)
    )


def recording_of(events: Any, hints: Hints) -> Recording:
    """An array of events, read as a file of it would be. Named whole-number times are µs."""
    events, name = np.asarray(events), Path("the array")
    fields = events.dtype.names or ()
    if fields:
        events = events.ravel()
        lacking = [field for field in "yp" if field not in fields and set(fields) <= set("xytp")]
        if lacking:  # as sound does
            events = append_fields(
                events, lacking, [np.zeros(len(events))] * len(lacking), usemask=False
            )
        if "t" in fields and events["t"].dtype.kind in "iu":
            hints = replace(hints, time_unit=hints.time_unit or "us")
    recording = open_arrays(lambda _: nullcontext({"": events}), name, hints)
    return replace(recording, chunks=lambda: without_restart(recording.chunks(), name))


def unit_note(recording: Recording) -> str | None:
    """Which time unit was taken for a table that states none, and the duration that this gives.

    It reads the table only if that was not yet read through.
    """
    assumption = recording.assumption
    if assumption and not assumption.is_read_through:
        for _ in recording.chunks():
            if not assumption.unit:
                break
    if not (assumption and assumption.unit):
        return None
    return (
        f"{recording.path.name} states no time unit; read as {assumption.unit.replace('u', 'µ')} "
        f"it lasts {in_words(assumption.duration)} (--time-unit changes that)"
    )


def _opened(path: Path, hints: Hints) -> Recording:
    suffix = path.suffix.lower()
    if not path.is_file():
        found = "a folder" if path.is_dir() else "not there"
        raise FileNotFoundError(f"{path} is {found}; give one recording's file")
    if suffix not in SUFFIXES:
        raise InputError(f"{path} ends in none of {', '.join(SUFFIXES)}, so its format is unknown")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty; delete it, or save it again")
    if suffix in _TABLES:
        return _TABLES[suffix](path, hints)
    if hints != hints.for_file(path):
        raise InputError(f"{path} is no table, so it takes no columns, time unit or group")
    return CAMERA_FORMATS[suffix](path, hints)


def _open_hdf5(path: Path, hints: Hints) -> Recording:
    if is_metavision_hdf5(path):
        return open_metavision_hdf5(path)
    return open_arrays(hdf5_arrays, path, hints)


_TABLES: dict[str, Callable[[Path, Hints], Recording]] = {
    **dict.fromkeys(NUMPY_SUFFIXES, partial(open_arrays, numpy_arrays)),
    **dict.fromkeys(HDF5_SUFFIXES, _open_hdf5),
    **dict.fromkeys(TEXT_SUFFIXES, open_text),
}
SUFFIXES = (*CAMERA_FORMATS, *_TABLES)
