"""The Numba kernel that counts each event's neighbours, with a window that slides over time."""

import numpy as np
from numba import uint64

from crest_plugin.kernels.compiling import kernel


@kernel
def count_neighbours(
    x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray, scales: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """``[2, S, len(rows)]``: the events around each of the rising ``rows``, and the ON among them.

    Events are in order of time, and at coordinates of at least 0. Each of the S ``scales`` is the
    logarithm to base 2 of a cell's side, a radius of 0 or 1 cells, and a reach in time.
    """
    found = np.empty((2, len(scales), len(rows)), np.float32)
    right, bottom, one = x.max(), y.max(), uint64(1)
    marks = (p.astype(np.int64) << 32) + 1  # both sums in one addition
    for index in range(len(scales)):
        shift, radius, reach = scales[index]
        width = uint64((right >> shift) + 3)
        grid = np.zeros(width * uint64((bottom >> shift) + 3), np.int64)
        start = stop = uint64(np.searchsorted(t, t[rows[0]] - reach))
        for place, row in enumerate(rows):
            while stop < len(t) and t[stop] <= t[row] + reach:
                grid[_cell(x[stop], y[stop], shift, width)] += marks[stop]
                stop += one
            while t[start] < t[row] - reach:
                grid[_cell(x[start], y[start], shift, width)] -= marks[start]
                start += one
            cell = _cell(x[row], y[row], shift, width)
            total = grid[cell]
            if radius:
                total += grid[cell - one] + grid[cell + one]
                for beside in (cell - width, cell + width):
                    total += grid[beside - one] + grid[beside] + grid[beside + one]
            found[0, index, place], found[1, index, place] = total & 0xFFFFFFFF, total >> 32
    return found


@kernel(inline="always")
def _cell(x: int, y: int, shift: int, width: int) -> int:
    return uint64((y >> shift) + 1) * width + uint64((x >> shift) + 1)
