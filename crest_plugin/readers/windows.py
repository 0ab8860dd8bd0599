"""Sliding a window over a recording of any length, in bounded memory."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import Recording, joined

MAX_WINDOWS = 10**8  # two months of 50 ms


def within_limit(recording: Recording, period: int) -> Iterator[np.ndarray]:
    """The chunks that have events. Raises as soon as they span too many windows of ``period``."""
    first = None
    for chunk in filter(len, recording.chunks()):
        first = int(chunk["t"].min()) if first is None else first
        if (span := int(chunk["t"].max()) - first) // period > MAX_WINDOWS:
            raise InputError(
                f"{recording.path} spans {span / 1e6:.3g} s, past the limit of {MAX_WINDOWS:,} "
                "windows; check its time unit (--time-unit), and look for stray timestamps"
            )
        yield chunk


def windows(
    recording: Recording, duration: int, period: int, origin: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """A time every ``period`` from ``origin``, with the events of the ``duration`` before it.

    Times are in µs, and events come in order. Windows without events are left out, and the last is
    the one that holds the last event.
    """
    held, times = np.empty(0, EVENT_DTYPE), np.empty(0, np.int64)
    end = -(2**63)
    for chunk in chain(within_limit(recording, period), [None]):
        # Only the windows that end before the next chunk starts are sure to be complete.
        horizon = int(times.max(initial=end)) + period if chunk is None else int(chunk["t"].min())
        if horizon < end:
            raise InputError(
                f"in {recording.path}, time jumps back from {end} to {horizon} µs; sort the events "
                "by time, or split the file where its clock restarts"
            )
        while len(times):
            following = max(int(times[0]) - (int(times[0]) - origin) % period, end) + period
            if following > horizon:
                break
            end = following
            start, stop, kept = np.searchsorted(
                times, [end - duration, end, end + period - duration]
            )
            if stop > start:
                yield end, held[start:stop]
            held, times = held[kept:], times[kept:]
        if chunk is not None:
            held = joined([held, chunk])
            times = np.ascontiguousarray(held["t"])
            if (times[1:] < times[:-1]).any():
                order = np.argsort(times, kind="stable")
                held, times = held.take(order), times.take(order)
