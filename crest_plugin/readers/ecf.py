"""Prophesee's Event Compression Format, in which Metavision's HDF5 files are stored.

Decoded here because hdf5plugin lacks the filter, and evlib, which loads a file whole, refuses some
sound chunks. A chunk is its number of events and its layout, its first time, the times as runs,
and then either y, x and p packed together; or y as runs, with x and p packed; or y as runs, x as
masks and p as runs.
"""

from typing import Any

import numpy as np

from crest_plugin.kernels.compiling import kernel
from crest_plugin.readers.dtype import EVENT_DTYPE

_MOST_EVENTS = 65_535
_ALL_PACKED, _X_AND_P_PACKED = 2, 1  # the layout's bits


def decode_ecf(chunk: bytes) -> np.ndarray | None:
    """The chunk's events, or ``None`` if it does not hold as many as it says."""
    count, layout = divmod(int.from_bytes(chunk[:4], "little"), 4)
    if count > _MOST_EVENTS:
        return None
    content = np.frombuffer(chunk, np.uint8)
    x, y, t, p = columns = np.empty((4, count), np.int64)
    try:
        at = _times(content, 12, int.from_bytes(chunk[4:12], "little", signed=True), t)
        if layout & _ALL_PACKED:
            _packed(content, at, 4, p)
            y[:] = p >> 12 & 0x7FF
        else:
            at = _runs(content, at, 2, 5, y)
            if layout & _X_AND_P_PACKED:
                _packed(content, at, 2, p)
            else:
                _runs(content, _masked(content, at, x), 1, 7, p)
    except IndexError:  # the loops check their bounds
        return None
    if layout:
        x[:] = p >> 1 & 0x7FF
        p &= 1
    events = np.empty(count, EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = columns
    return events


@kernel(boundscheck=True)
def _word(content: np.ndarray, at: int, size: int) -> int:
    """The little-endian number in ``size`` bytes."""
    word: Any = 0
    for byte in range(size):
        word |= np.int64(content[at + byte]) << 8 * byte
    return word


@kernel
def _run(content: np.ndarray, at: int, size: int, count_bits: int) -> tuple[int, int, int]:
    """A word's value and count, and the next position. The largest count means that one follows."""
    word, largest = _word(content, at, size), (1 << count_bits) - 1
    if word & largest == largest:
        return word >> count_bits, _word(content, at + size, 2), at + size + 2
    return word >> count_bits, word & largest, at + size


@kernel
def _runs(content: np.ndarray, at: int, size: int, count_bits: int, column: np.ndarray) -> int:
    row = 0
    while row < len(column):
        value, count, at = _run(content, at, size, count_bits)
        column[row : row + count] = value
        row += count
    return at


@kernel
def _times(content: np.ndarray, at: int, now: int, column: np.ndarray) -> int:
    """Runs of steps under 15 µs. A longer step comes first, in digits that each follow 0xF."""
    row = 0
    while row < len(column):
        shift = 0
        while _word(content, at, 1) >= 0xF0:
            now += (_word(content, at, 1) & 15) << shift
            at, shift = at + 1, shift + 4
        step, count, at = _run(content, at, 1, 4)
        now += step
        column[row : row + count] = now
        row += count
    return at


@kernel
def _masked(content: np.ndarray, at: int, column: np.ndarray) -> int:
    """Words of one x, and five bits for the columns after it, from the highest bit down."""
    row = 0
    while row < len(column):
        word = _word(content, at, 2)
        at += 2
        for step in range(6):
            if (step == 0 or word & 32 >> step) and row < len(column):
                column[row] = (word >> 5) + step
                row += 1
    return at


@kernel
def _packed(content: np.ndarray, at: int, size: int, column: np.ndarray) -> None:
    """Four values in each three words of ``size`` bytes."""
    quarter = 2 * size  # bits
    for row in range(0, len(column), 4):
        a, b = _word(content, at, size), _word(content, at + size, size)
        c = _word(content, at + 2 * size, size)
        at += 3 * size
        values = (
            a >> quarter,
            a % (1 << quarter) | b >> 2 * quarter << quarter,
            b % (1 << 2 * quarter) | c >> 3 * quarter << 2 * quarter,
            c % (1 << 3 * quarter),
        )
        for index in range(min(4, len(column) - row)):
            column[row + index] = values[index]
