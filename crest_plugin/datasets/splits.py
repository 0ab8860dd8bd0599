"""Dividing a data set's samples without chance, class by class."""

from collections.abc import Sequence

import numpy as np

from crest_plugin.errors import InputError

_BLOCKS = 4


def hold_out(targets: Sequence[int], share: float) -> tuple[np.ndarray, np.ndarray]:
    """The indices that are kept, and those held out as a few contiguous blocks of each class.

    Neighbouring samples come from one recording, so a random split would hold out near-copies of
    the samples that it keeps. A class of one sample is kept whole.
    """
    held = np.zeros(len(targets), bool)
    for members in _classes(targets):
        count = min(max(1, round(len(members) * share)), len(members) - 1)
        kept = np.array_split(np.zeros(len(members) - count, bool), _BLOCKS)
        blocks = np.array_split(np.ones(count, bool), _BLOCKS)
        held[members] = np.concatenate([p for pair in zip(kept, blocks, strict=True) for p in pair])
    if not held.any():
        raise InputError(f"{len(targets)} samples, one a class, are too few to hold any out")
    return np.flatnonzero(~held), np.flatnonzero(held)


def thin(targets: Sequence[int], share: float) -> np.ndarray:
    """The indices of ``share`` of each class, evenly spaced."""
    chosen = [evenly(members, round(len(members) * share)) for members in _classes(targets)]
    return np.sort(np.concatenate(chosen))


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most ``most`` of ``rows`` and at least one, evenly spaced."""
    count = min(max(1, most), len(rows))
    return rows[np.arange(count) * len(rows) // count]


def _classes(targets: Sequence[int]) -> list[np.ndarray]:
    order = np.argsort(targets, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(np.take(targets, order))) + 1)
