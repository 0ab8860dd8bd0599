"""Windows for a model to judge, none of which is a sliver at a recording's start or end."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from crest_plugin.readers.recording import Recording
from crest_plugin.readers.windows import windows

_NEARLY_WHOLE = 0.9  # the share of its newest period that a window must have been recorded for


def whole_windows(
    recording: Recording, duration: int, period: int, origin: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """``windows``, but that one which overhangs the recording is moved inside it."""
    # With a period more of history, a moved window's events are all at hand.
    spans = windows(recording, duration + period, period, origin)
    if not (opening := next(spans, None)):
        return
    first = int(opening[1]["t"][0])
    start = origin if 0 <= first - origin < period else first  # a scene may begin quietly
    held, previous = opening, None
    for following in chain(spans, [None]):
        end, events = held
        if end - start < _NEARLY_WHOLE * period and following:
            events = following[1]
            end = min(start + period, int(events["t"][-1]) + 1)
        elif not following:
            stop = int(events["t"][-1]) + 1
            if end - stop > (1 - _NEARLY_WHOLE) * period:
                end = stop
        low, high = np.searchsorted(events["t"], [end - duration, end])
        if high > low and end != previous:
            yield end, events[low:high]
        held, previous = following or held, end
