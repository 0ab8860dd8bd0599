"""A recording's clock: whether it restarts, and whether an assumed unit suits a model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import Recording, joined
from crest_plugin.readers.units import SINCE_1970, ambiguous_unit

_NO_EVENTS = np.empty(0, EVENT_DTYPE)
_RUN = 16  # events on each side of a restart; fewer are strays
_JITTER, _DISORDER = 1000, 100_000  # µs: a smaller step back is never a restart, a larger always
_MISFIT = 100  # times shorter or longer than a model's window, for a unit to be in doubt


def timed(recording: Recording, window: int | None) -> Iterator[np.ndarray]:
    """The chunks. If their unit is assumed, notes their duration, and holds it to ``window`` µs."""
    assumption, first, last, count = recording.assumption, 2**63, -(2**63), 0
    is_open_to_doubt = False
    for chunk in recording.chunks():
        if assumption and assumption.unit and len(chunk):
            first, last = min(first, int(chunk["t"].min())), max(last, int(chunk["t"].max()))
            count += len(chunk)
            is_open_to_doubt = assumption.unit == "us" and last < SINCE_1970
            # In ns, a recording is both very long and has under one event a ms.
            if window and is_open_to_doubt and last - first > max(_MISFIT * window, 1000 * count):
                raise _misfit(recording.path, last - first, window)
        yield chunk
    if window and is_open_to_doubt and (last - first) * _MISFIT < window <= (last - first) * 1e5:
        raise _misfit(recording.path, last - first, window)
    if assumption:
        assumption.duration, assumption.is_read_through = max(last - first, 0), True


def in_words(duration: float) -> str:
    """So many µs, as "8.00 s" or "40.00 ms"."""
    return f"{duration / 1e6:,.2f} s" if duration >= 1e6 else f"{duration / 1e3:.2f} ms"


def _misfit(path: Path, duration: int, window: int) -> InputError:
    return ambiguous_unit(
        path, f"in µs it spans {in_words(duration)}, but the model sees {in_words(window)} at once"
    )


def without_restart(chunks: Iterable[np.ndarray], path: Path) -> Iterator[np.ndarray]:
    """The chunks. Raises where time steps far back and goes on from there."""
    tail = last = _NO_EVENTS
    for chunk in filter(len, chunks):
        t = chunk["t"]
        if len(last):
            tail = joined([tail, last])[-2 * _RUN :]
        else:
            start = int(t[0])
        # A few of the times show that most chunks are in order, at a fraction of the cost.
        few = np.concatenate([tail["t"], t[::_RUN], t[-1:]])
        if (few[:-1] - few[1:]).max() > _JITTER // 2:
            _refuse_restart(joined([tail, chunk]), start, path)
        last = chunk[-2 * _RUN :].copy()
        yield chunk


def _refuse_restart(events: np.ndarray, start: int, path: Path) -> None:
    t = np.ascontiguousarray(events["t"])
    rows = np.flatnonzero(t[:-1] - t[1:] > _JITTER) + 1
    rows = rows[(rows >= _RUN) & (rows <= len(t) - _RUN)]
    # In a short recording, a step is far if it undoes half of the time that has passed.
    rows = rows[t[rows - 1] - t[rows] > np.minimum((t[rows - 1] - start) // 2, _DISORDER)]
    middle = (t[rows - 1] + t[rows]) // 2
    for distance in range(1, _RUN):
        stays_apart = (t[rows - 1 - distance] > middle) & (t[rows + distance] <= middle)
        rows, middle = rows[stays_apart], middle[stays_apart]
    if len(rows) and not any(_is_sorted(events[field]) for field in "xytp"):
        raise InputError(
            f"in {path}, time jumps back from {t[rows[0] - 1]} to {t[rows[0]]} µs and goes on, as "
            "in two recordings joined; split the file there, or if it is one, sort it by time"
        )


def _is_sorted(column: np.ndarray) -> bool:
    """Whether it only rises or only falls, as the column does that a table was sorted by."""
    return bool((column[1:] > column[:-1]).any() != (column[1:] < column[:-1]).any())
