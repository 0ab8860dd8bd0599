"""The loops that turn the words of Prophesee's encodings into events.

Each fills ``events`` until fewer than ``SPARE`` are free, and returns the number of words used and
of events found. ``state`` carries what earlier words said to the next call; its first element is
the clock's high bits, counted on where they wrap. ``origin`` is added to the times, in µs.
"""

import numpy as np

from crest_plugin.kernels.compiling import kernel

SPARE = 33  # one more than a word can hold
UNKNOWN = -1


def first_state() -> np.ndarray:
    """The clock's high and low bits, the row, a vector's column and its polarity."""
    return np.array([UNKNOWN, 0, UNKNOWN, UNKNOWN, 0], np.int64)


@kernel
def decode_evt2(
    words: np.ndarray, state: np.ndarray, origin: int, events: np.ndarray
) -> tuple[int, int]:
    """``words`` is uint32 ``[N, 1]``, or ``[N, 2]`` with EVT2.1's masks."""
    high, used, found = state[0], 0, 0
    while used < len(words) and found + SPARE <= len(events):
        word = np.int64(words[used, 0])
        kind = word >> 28
        if kind == 8:
            high = _counted_on(high, word & 0xFFFFFFF, 2**28)
        elif kind <= 1 and high != UNKNOWN:
            mask = np.int64(words[used, 1]) if words.shape[1] == 2 else 1
            t = origin + (high << 6) + (word >> 22 & 63)
            found = _add(events, found, mask, word >> 11 & 0x7FF, word & 0x7FF, t, kind)
        used += 1
    state[0] = high
    return used, found


@kernel
def decode_evt3(
    words: np.ndarray, state: np.ndarray, origin: int, events: np.ndarray
) -> tuple[int, int]:
    """``words`` is uint16 ``[N]``."""
    high, low, y, x, p = state
    used, found = 0, 0
    while used < len(words) and found + SPARE <= len(events):
        kind, content = np.int64(words[used]) >> 12, np.int64(words[used]) & 0xFFF
        used += 1
        t = origin + (high << 12) + low
        if kind == 8:
            previous, high = high, _counted_on(high, content, 2**12)
            low = low if high == previous else 0
        elif high == UNKNOWN:
            continue
        elif kind == 2 and y != UNKNOWN:  # one event
            found = _add(events, found, 1, content & 0x7FF, y, t, content >> 11)
        elif kind == 0:
            y = content & 0x7FF
        elif kind == 1:  # a row of exposure measurements
            y = UNKNOWN
        elif kind == 6:
            low = content
        elif kind == 3:
            x, p = content & 0x7FF, content >> 11
        elif (kind == 4 or kind == 5) and x != UNKNOWN:  # a mask of the columns from x
            width = 12 if kind == 4 else 8
            if y != UNKNOWN:
                found = _add(events, found, content & (1 << width) - 1, x, y, t, p)
            x += width
    state[0], state[1], state[2], state[3], state[4] = high, low, y, x, p
    return used, found


@kernel(inline="always")
def _counted_on(previous: int, stored: int, period: int) -> int:
    """A counter's value from its low bits. A fall of half its period or more is a wrap."""
    if previous == UNKNOWN:
        return stored
    step = stored - previous % period
    return previous + step + (period if step <= -period // 2 else 0)


@kernel(inline="always")
def _add(events: np.ndarray, found: int, mask: int, x: int, y: int, t: int, p: int) -> int:
    """Adds an event for each set bit of ``mask``, whose lowest stands for column ``x``."""
    while mask:
        event = events[found]  # overwritten next time if the bit is clear, which saves a branch
        event["x"], event["y"], event["t"], event["p"] = x, y, t, p
        found += mask & 1
        mask >>= 1
        x += 1
    return found
