"""How long a data set's recordings last, which no stray timestamp may decide."""

from collections.abc import Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from crest_plugin.datasets.events import EventDataset
from crest_plugin.errors import InputError

_LONG, _EXCEPTIONAL = 1.5, 10  # times the median recording
_SILENT, _ABSURD = 50, 100  # times the mean interval, and times the rest of the recording


class Timing(NamedTuple):
    """When a recording's events lie, in µs.

    Attributes:
        start: The first event's time.
        stop: One more than the last event's.
        bulk: The span without a few events at either end.
        silence: The longest gap that parts some of those few from the rest, if it is too long for
            chance, or else 0.
    """

    start: int
    stop: int
    bulk: int = 0
    silence: int = 0


def timing_of(times: np.ndarray) -> Timing:
    """Of timestamps ``[N]`` in any order."""
    if not len(times):
        return Timing(0, 1)
    times = np.sort(times, kind="stable")  # quick on sorted times
    start, stop = int(times[0]), int(times[-1]) + 1
    few = min(max(3, len(times) // 100), len(times) // 4)
    bulk = int(times[-few - 1]) - int(times[few])
    if 2 * (stop - start - bulk) <= bulk or not few:
        return Timing(start, stop, bulk)
    gap = int(max(np.diff(times[: few + 1]).max(), np.diff(times[-few - 1 :]).max()))
    is_silence = gap > bulk / 2 and gap > _SILENT * bulk / (len(times) - 2 * few)
    return Timing(start, stop, bulk, gap if is_silence else 0)


def common_duration(timings: Sequence[Timing], sources: Sequence[object]) -> int | None:
    """The longest recording in µs, but for exceptions, or None if none has two times.

    Raises:
        InputError: A stray timestamp stretches a recording, which is named from ``sources``.
    """
    spans = [timing.stop - timing.start for timing in timings]
    if not (lasting := [span for span in spans if span > 1]):
        return None
    median = median_low(lasting)
    for timing, span, source in zip(timings, spans, sources, strict=True):
        stands_out = span > _LONG * median and timing.silence > median / 2
        # Every recording may have the same stray, such as a first time of 0.
        if stands_out or timing.silence > _ABSURD * timing.bulk > 0:
            raise InputError(
                f"{source} has a stray timestamp: nearly all its events lie within "
                f"{timing.bulk / 1e6:.3g} s, but its times run from {timing.start} to "
                f"{timing.stop - 1} µs; delete the stray events, or leave the file out"
            )
    return max(span for span in lasting if span <= _EXCEPTIONAL * median)


def usual_duration(dataset: EventDataset, rows: Iterable[int] | None = None) -> int | None:
    """``common_duration`` of the samples ``rows``, or of all. Each is read."""
    rows = list(range(len(dataset)) if rows is None else rows)
    timings = [timing_of(dataset.events(row)["t"]) for row in rows]
    return common_duration(timings, [dataset.source(row) for row in rows])
