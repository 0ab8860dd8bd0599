"""Augmentation of one sample's events, before they become a frame."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class EventAugmentation:
    """Random changes that a frame cannot be given: of speed, density, noise and direction.

    Attributes:
        crop: The largest share of the sample's duration to cut away, from its two ends.
        drop: The largest share of the events to drop.
        noise: The most uniform noise to add, as a share of the events.
        reverse: The chance of playing the sample backwards, which also swaps the polarities.
        swap_polarity: The chance of swapping ON and OFF.
    """

    crop: float = 0.0
    drop: float = 0.0
    noise: float = 0.0
    reverse: float = 0.0
    swap_polarity: float = 0.0

    def __call__(self, events: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A changed copy of ``events``, not in order of time."""
        if not len(events):
            return events
        cut, start, dropped, added, backwards, swapped = rng.random(6)
        t = events["t"]
        first, last = t.min(), t.max()
        age, span = last - t, float(last - first)
        youngest, oldest = (
            span * self.crop * cut * start,
            span * (1 - self.crop * cut * (1 - start)),
        )
        kept = (age >= youngest) & (age <= oldest)
        if self.drop:
            kept &= rng.random(len(t), np.float32) >= self.drop * dropped
        rows = np.flatnonzero(kept)
        if not len(rows):
            return events.copy()
        # Noise starts as copies of real events, which lends it their times and polarities.
        n_real = len(rows)
        n_noise = int(n_real * self.noise * added)
        changed = events.take(np.append(rows, rng.choice(rows, n_noise)) if n_noise else rows)
        for axis in "xy":
            if n_noise and axis in (events.dtype.names or ()):  # sound has no y
                changed[axis][n_real:] = rng.integers(0, int(events[axis].max()) + 1, n_noise)
        if backwards < self.reverse:
            changed["t"] = last - changed["t"] + first
        if (backwards < self.reverse) != (swapped < self.swap_polarity):
            changed["p"] = changed["p"] <= 0
        return changed
