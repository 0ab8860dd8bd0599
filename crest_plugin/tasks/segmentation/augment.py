"""Augmentation of events together with their labels."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LabelledAugmentation:
    """Random changes to a recording whose every event has a label.

    Attributes:
        flip: Mirror half the recordings, left to right.
        turn: Mirror half of them top to bottom.
        stretch: The largest relative change of speed.
        drop: The largest share of the events to drop.
        reverse: The chance of playing backwards, which also swaps the polarities.
        swap_polarity: The chance of swapping ON and OFF.
    """

    flip: bool = False
    turn: bool = False
    stretch: float = 0.0
    drop: float = 0.0
    reverse: float = 0.0
    swap_polarity: float = 0.0

    def __call__(
        self,
        events: np.ndarray,
        labels: np.ndarray,
        sensor_size: tuple[int, ...],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Changed copies. Events that were in order of time stay so."""
        across, down, speed, dropped, backwards, swapped = rng.random(6)
        rows = np.flatnonzero(rng.random(len(events), np.float32) >= self.drop * dropped)
        is_reversed = backwards < self.reverse
        rows = rows[::-1] if is_reversed else rows
        events = events.take(rows)
        factor = (1 + self.stretch) ** (2 * speed - 1)
        events["t"] = np.abs(events["t"] - events["t"][:1]) * factor
        mirrored = (self.flip and across < 0.5, self.turn and down < 0.5)
        for axis, side, is_mirrored in zip("xy", sensor_size, mirrored, strict=False):
            if is_mirrored:
                events[axis] = side - 1 - events[axis]
        if is_reversed != (swapped < self.swap_polarity):
            events["p"] = events["p"] <= 0
        return events, labels[rows]
