"""The Numba kernel that reads summed-area tables, building one at a time within the cache."""

import numpy as np
from numba import uint64

from crest_plugin.kernels.compiling import kernel


@kernel
def table_entries(
    maps: np.ndarray,
    image_index: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """``[4, 4, M]``: the sum of each box's map above its ``rows`` and left of its ``columns``.

    ``order`` sorts the boxes by their image.
    """
    entries = np.empty((4, 4, len(image_index)))
    table = np.zeros((maps.shape[1] + 4, maps.shape[2] + 1))
    built = -1
    for box in order:
        if image_index[box] != built:
            built = image_index[box]
            _fill(table, maps[built])
        for i in range(4):
            for j in range(4):
                entries[i, j, box] = table[uint64(rows[i, box]), uint64(columns[j, box])]
    return entries


@kernel
def _fill(table: np.ndarray, image: np.ndarray) -> None:
    """Four rows at a time, since one running sum would wait for each of its additions."""
    height, width = image.shape
    for y in range(0, height, 4):
        a, b = image[y], image[min(y + 1, height - 1)]
        c, d = image[min(y + 2, height - 1)], image[min(y + 3, height - 1)]
        above, first, second = table[y, 1:], table[y + 1, 1:], table[y + 2, 1:]
        third, fourth = table[y + 3, 1:], table[y + 4, 1:]
        sum_a = sum_b = sum_c = sum_d = 0.0
        for x in range(uint64(width)):
            sum_a, sum_b, sum_c, sum_d = sum_a + a[x], sum_b + b[x], sum_c + c[x], sum_d + d[x]
            first[x] = total = above[x] + sum_a
            second[x] = total = total + sum_b
            third[x] = total = total + sum_c
            fourth[x] = total + sum_d
