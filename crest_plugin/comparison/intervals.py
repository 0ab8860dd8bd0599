"""95% intervals over both seeds and test samples, for any score."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

_BLOCKS = 20
_CONFIDENCE = 0.95
_UNSEEN_ERRORS = 3  # what 95% of tests without any error allow for: the "rule of three"


class Measured(NamedTuple):
    """A side's test scores ``[seeds]``, and those without each block ``[seeds, blocks]``."""

    scores: np.ndarray
    without_block: np.ndarray
    samples: int


def blocks_of(strata: Sequence[int] | np.ndarray) -> np.ndarray:
    """Each sample's block. A block holds neighbours, which are often alike, of every class."""
    strata = np.asarray(strata)
    blocks, count = np.zeros(len(strata), np.int64), min(_BLOCKS, len(strata))
    for turn, stratum in enumerate(np.unique(strata)):
        members = np.flatnonzero(strata == stratum)
        blocks[members] = (np.arange(len(members)) * count // len(members) + turn) % count
    return blocks


def margin(side: Measured) -> float:
    """Half the width of the interval around the side's mean score."""
    return _margin([side.scores], side.without_block.mean(0), side.samples)


def margin_of_difference(side: Measured, other: Measured) -> float:
    """The same for a difference. Both met the same samples, so what is hard for both cancels."""
    without_block = side.without_block.mean(0) - other.without_block.mean(0)
    return _margin([side.scores, other.scores], without_block, side.samples)


def verdict(side: Measured, other: Measured) -> str:
    """``"better"``, ``"worse"`` or ``"tie"``. One seed cannot show a difference: ``"unknown"``."""
    difference = side.scores.mean() - other.scores.mean()
    if abs(difference) <= margin_of_difference(side, other):
        return "tie"
    if min(len(side.scores), len(other.scores)) < 2:
        return "unknown"
    return "better" if difference > 0 else "worse"


def _margin(seeds: list[np.ndarray], without_block: np.ndarray, samples: int) -> float:
    """Adds the variance of each mean over seeds to the jackknife's, with Welch's Student t."""
    parts = [(own.var(ddof=1) / len(own), len(own) - 1) for own in seeds if len(own) > 1]
    if (freedom := len(without_block) - 1) > 0:
        parts.append((freedom * without_block.var(), freedom))
    variance = sum(part for part, _ in parts)
    if variance < 1e-20:
        return min(1.0, _UNSEEN_ERRORS / samples)
    degrees = variance**2 / sum(part**2 / freedom for part, freedom in parts)
    return float(stats.t.ppf((1 + _CONFIDENCE) / 2, degrees)) * math.sqrt(variance)
