"""MESTOR as a Tonic transform."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from crest_plugin.functional.checks import one_of, positive_number, whole_number
from crest_plugin.functional.mestor import check_pixels, mestor, resize

CHANNELS = ("ST", "S", "T")


@dataclass(frozen=True)
class MESTOR:
    """Turn events into one float32 frame ``[3, H, W]``, ignoring polarity.

    The window is cut into equal bins, and the channels are:

    0. ST: 1 where events are continuous in space and over the last three bins, else 0.
    1. S: the count over all bins.
    2. T: the count in the last bin.

    Args:
        sensor_size: ``(W, H)`` or Tonic's ``(W, H, P)``. ``None`` takes each sample's own extent.
        n_time_bins: The number of bins.
        duration: The window before the last event, both ends included, in the unit of ``t`` (µs).
            ``None`` is the whole sample.
        output_size: ``(H, W)``, or one number for a square, to resize the frame to.
        normalize: Scale S and T to [0, 1] in a way that hot pixels do not disturb. ``False``
            leaves exact counts.
        channels: The channels to keep, for ablation. The others are zero. With none, only the
            polarity bins remain.
        polarity_bins: Append the counts of OFF and of ON events in this many equal bins, oldest
            first, which makes the frame ``[3 + 2·polarity_bins, H, W]``.
        exponent: Raise the finished frame to this power. 0.5 gives faint edges more of an input
            neuron's few levels.
    """

    sensor_size: tuple[int, ...] | None
    n_time_bins: int = 10
    duration: float | None = None
    output_size: int | tuple[int, int] | None = None
    normalize: bool = True
    channels: Sequence[str] = CHANNELS
    polarity_bins: int = 0
    exponent: float = 1.0

    def __post_init__(self) -> None:
        # Plain, hashable values, so that equal settings compare, print and serialise alike.
        settle = partial(object.__setattr__, self)
        settle("n_time_bins", whole_number("n_time_bins", self.n_time_bins, high=10**6))
        one_of("normalize", self.normalize, (True, False))
        settle("normalize", bool(self.normalize))
        if self.sensor_size is not None:
            settle("sensor_size", _size("sensor_size", self.sensor_size, "(W, H) or (W, H, P)", 3))
        if self.output_size is not None:
            size = self.output_size
            sides = (size, size) if np.ndim(size) == 0 else size
            settle("output_size", _size("output_size", sides, "(H, W) or one number", 2))
        if self.duration is not None:
            duration = 0.0 if self.duration == 0 else positive_number("duration", self.duration)
            settle("duration", duration)
        settle("polarity_bins", whole_number("polarity_bins", self.polarity_bins, 0, 1000))
        settle("exponent", positive_number("exponent", self.exponent))
        chosen = (self.channels,) if isinstance(self.channels, str) else tuple(self.channels)
        for channel in chosen if chosen or self.polarity_bins else (None,):
            one_of("each of channels", channel, CHANNELS)
        settle("channels", tuple(channel for channel in CHANNELS if channel in chosen))

    @property
    def n_channels(self) -> int:
        """The number of channels in a frame."""
        return len(CHANNELS) * bool(self.channels) + 2 * self.polarity_bins

    def __call__(self, events: np.ndarray) -> np.ndarray:
        """The frame of a structured array with fields x, y and t, in any order of time."""
        settings = (self.n_time_bins, self.duration, self.normalize, self.polarity_bins)
        frame = mestor(events, self.sensor_size, *settings)
        if isinstance(self.output_size, tuple) and frame.shape[1:] != self.output_size:
            frame = resize(frame, self.output_size, self.normalize)
        if self.channels != CHANNELS:
            frame[:3][[channel not in self.channels for channel in CHANNELS]] = 0
        if self.exponent != 1:
            frame **= self.exponent
        return frame[-self.n_channels :]


def _size(name: str, value: Any, form: str, longest: int) -> tuple[int, ...]:
    if np.ndim(value) != 1 or not 2 <= len(value) <= longest:
        raise ValueError(f"{name} must be {form}, not {value!r}")
    sides = tuple(whole_number(f"each side of {name}", side) for side in value)
    check_pixels(name, *sides[:2])
    return sides
