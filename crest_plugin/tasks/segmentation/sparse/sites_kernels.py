"""Numba kernels that merge sorted keys with shifted copies of themselves."""

import numpy as np
from numba import uint64

from crest_plugin.kernels.compiling import kernel

_BLOCK = 4096  # keys that every shift passes over while they are in the cache


@kernel
def sum_runs(keys: np.ndarray, totals: np.ndarray, shifts: np.ndarray, reach: int) -> np.ndarray:
    """For each key, the sum over the keys within ``reach`` of it plus any of ``shifts``.

    ``totals[i]`` is the sum of the values before key i.
    """
    count, one = uint64(len(keys)), uint64(1)
    sums = np.zeros(len(keys))
    for block in range(0, len(keys), _BLOCK):
        for shift in shifts:
            start = stop = uint64(np.searchsorted(keys, keys[block] + shift - reach))
            for i in range(uint64(block), uint64(min(block + _BLOCK, len(keys)))):
                centre = keys[i] + shift
                while start < count and keys[start] < centre - reach:
                    start += one
                stop = max(start, stop)
                while stop < count and keys[stop] <= centre + reach:
                    stop += one
                sums[i] += totals[stop] - totals[start]
    return sums


@kernel
def match_three(keys: np.ndarray, shift: int, step: int) -> tuple[np.ndarray, ...]:
    """The pairs ``[2, P]`` of distinct keys that differ by shift − step, shift, shift + step."""
    count, one, start = uint64(len(keys)), uint64(1), uint64(0)
    pairs, found = np.empty((3, 2, len(keys)), np.int64), np.zeros(3, np.int64)
    for i in range(count):
        lowest = keys[i] + shift - step
        while start < count and keys[start] < lowest:
            start += one
        j = start
        while j < count and keys[j] <= lowest + 2 * step:
            gap = keys[j] - lowest
            tap = (gap >= step) + (gap >= 2 * step)
            if gap == tap * step:
                pairs[tap, 0, found[tap]], pairs[tap, 1, found[tap]] = i, j
                found[tap] += 1
            j += one
    return pairs[0, :, : found[0]], pairs[1, :, : found[1]], pairs[2, :, : found[2]]
