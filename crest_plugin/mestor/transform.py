"""MESTOR as a Tonic transform."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from crest_plugin.checks import (
    non_negative_number,
    one_of,
    positive_number,
    sides_of,
    whole_number,
)
from crest_plugin.errors import InputError
from crest_plugin.mestor.frame import mestor, resize
from crest_plugin.mestor.sequence import Slicing, mestor_sequence

if TYPE_CHECKING:
    from torch import Tensor

CHANNEL_TITLES = {"ST": "ST: continuous events", "S": "S: all bins", "T": "T: last bin"}
CHANNELS = tuple(CHANNEL_TITLES)


@dataclass(frozen=True)
class MESTOR:
    """Turn events into one float32 frame ``[3, H, W]``, ignoring polarity.

    The window is cut into equal bins, and the channels are:

    0. ST: 1 where events are continuous in space and over the last three bins, else 0.
    1. S: the count over all bins.
    2. T: the count in the last bin.

    With ``n_frames`` or ``time_window`` it gives a sequence ``[T, 3, H, W]``, as Tonic's
    ``ToFrame`` does: one such frame, with its own bins and scale, for each slice of the window.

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
        trim: Where each sample's own extent is resized, start that extent at its leftmost and
            topmost event. A crop then gives the same frame wherever it lay on the sensor.
        n_frames: Cut the window into this many equal slices.
        time_window: Cut it, from its start, into slices this long (µs). The last may be part empty.

    Example:
        >>> fields = [("x", int), ("y", int), ("t", int)]
        >>> events = np.array([(0, 0, 0), (0, 0, 900), (1, 0, 1000)], fields)
        >>> crest.MESTOR((2, 1), normalize=False)(events)[1]
        array([[2., 1.]], dtype=float32)
    """

    sensor_size: tuple[int, ...] | None
    n_time_bins: int = 10
    duration: float | None = None
    output_size: int | tuple[int, int] | None = None
    normalize: bool = True
    channels: Sequence[str] = CHANNELS
    polarity_bins: int = 0
    exponent: float = 1.0
    trim: bool = True
    n_frames: int | None = None
    time_window: float | None = None

    def __post_init__(self) -> None:
        # Plain, hashable values, so that equal settings compare, print and serialise alike.
        settle = partial(object.__setattr__, self)
        settle("n_time_bins", whole_number("n_time_bins", self.n_time_bins, high=10**6))
        one_of("normalize", self.normalize, (True, False))
        settle("normalize", bool(self.normalize))
        one_of("trim", self.trim, (True, False))
        if self.sensor_size is not None:
            settle("sensor_size", sides_of("sensor_size", self.sensor_size))
        if self.output_size is not None:
            size = self.output_size
            sides = (size, size) if np.array(size, object).ndim == 0 else size
            settle("output_size", sides_of("output_size", sides, "(H, W) or one number", 2))
        if self.duration is not None:
            settle("duration", non_negative_number("duration", self.duration))
        if self.n_frames is not None:
            settle("n_frames", whole_number("n_frames", self.n_frames, high=10**6))
        if self.time_window is not None:
            settle("time_window", positive_number("time_window", self.time_window))
        if self.n_frames and self.time_window:
            raise InputError("n_frames and time_window each say how to slice time; give only one")
        settle("polarity_bins", whole_number("polarity_bins", self.polarity_bins, 0, 1000))
        settle("exponent", positive_number("exponent", self.exponent))
        is_list = isinstance(self.channels, Iterable) and not isinstance(self.channels, str)
        chosen = tuple(self.channels) if is_list else (self.channels,)
        if not chosen and not self.polarity_bins:
            raise InputError("channels may be empty only beside polarity_bins")
        for channel in chosen:
            one_of("each of channels", channel, CHANNELS)
        settle("channels", tuple(channel for channel in CHANNELS if channel in chosen))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"trim": False} | state)  # version 0.1 neither had it nor trimmed

    @property
    def n_channels(self) -> int:
        """The number of channels in a frame."""
        return (len(CHANNELS) if self.channels else 0) + 2 * self.polarity_bins

    @property
    def slicing(self) -> Slicing | None:
        """How the window is cut into a sequence, or None for one frame."""
        is_sequence = self.n_frames or self.time_window
        return Slicing(self.n_frames, self.time_window) if is_sequence else None

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of every sample's output, or None if that depends on the sample."""
        if not (self.sensor_size or self.output_size) or (self.time_window and not self.duration):
            return None
        steps = [self.slicing.count(self.duration or 0)] if self.slicing else []
        return *steps, self.n_channels, *self.frame_size

    @property
    def channel_names(self) -> list[str]:
        """What each channel holds, such as ``"ON 2/4"`` for the second of four polarity bins."""
        bins = self.polarity_bins
        counts = [f"{sign} {n + 1}/{bins}" for n in range(bins) for sign in ("OFF", "ON")]
        return [*CHANNELS, *counts] if self.channels else counts

    @property
    def frame_size(self) -> tuple[int, int]:
        """A frame's height and width, which need ``output_size`` or ``sensor_size``."""
        if isinstance(self.output_size, tuple):
            return self.output_size
        if self.sensor_size is None:
            raise InputError("the samples vary in size, so the recipe needs mestor.output_size")
        return self.sensor_size[1], self.sensor_size[0]

    def __call__(self, events: np.ndarray, end: float | None = None) -> np.ndarray:
        """The frame or sequence of a structured array with fields x, y and t, in any order of time.

        With ``end``, the window ends at that time rather than at the last event.
        """
        settings = (self.n_time_bins, self.duration, self.normalize, self.polarity_bins, end)
        trim = self.trim and self.sensor_size is None and self.output_size is not None
        if slicing := self.slicing:
            frame = mestor_sequence(events, self.sensor_size, *settings, trim, slicing)
        else:
            frame = mestor(events, self.sensor_size, *settings, trim)
        if isinstance(self.output_size, tuple) and frame.shape[-2:] != self.output_size:
            frame = resize(frame, self.output_size, self.normalize)
        return self._finished(frame)

    def batch(self, events: "Tensor", samples: int) -> "Tensor":
        """Frames ``[samples, C, H, W]`` on the device of ``events``, which a GPU never waits for.

        ``events`` ``[N, 5]`` holds integer rows of sample, x, y, t and p, in any order. Sequences
        are ``[samples, T, C, H, W]``. With ``time_window`` and no ``duration`` they are padded to
        the longest, and finding that does wait.
        """
        from crest_plugin.mestor.batch import mestor_batch, resize_batch  # needs torch

        if self.sensor_size is None:
            raise InputError("a batch needs one sensor_size for all its samples")
        if events.shape[1:] != (5,) or events.is_floating_point():
            raise InputError("events must be [N, 5] integers: sample, x, y, t and p")
        settings = (self.n_time_bins, self.duration, self.normalize, self.polarity_bins)
        samples = whole_number("samples", samples)
        frames = mestor_batch(events, samples, self.sensor_size, *settings, self.slicing)
        if frames.shape[2:] != self.frame_size:
            frames = resize_batch(frames, self.frame_size, self.normalize)
        return self._finished(frames.unflatten(0, (samples, -1)) if self.slicing else frames)

    def _finished(self, frames: Any) -> Any:
        for index, channel in enumerate(CHANNELS):
            if channel not in self.channels:
                frames[..., index, :, :] = 0
        if self.exponent != 1:
            frames **= self.exponent
        return frames[..., -self.n_channels :, :, :]
