"""MESTOR for each of a clip's consecutive slices of time."""

import math
from typing import NamedTuple

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.mestor import frame


class Slicing(NamedTuple):
    """A clip is cut into ``n_frames`` equal slices, or else into slices of ``time_window``."""

    n_frames: int | None
    time_window: float | None

    def count(self, span: float) -> int:
        """The number of slices in a clip this long."""
        if self.time_window is None:
            return self.n_frames or 1
        return max(1, math.ceil(min(span / self.time_window, frame.MAX_VALUES + 1)))


def mestor_sequence(
    events: np.ndarray,
    sensor_size: tuple[int, ...] | None,
    n_time_bins: int,
    duration: float | None,
    normalize: bool,
    polarity_bins: int,
    end: float | None,
    trim: bool,
    slicing: Slicing,
) -> np.ndarray:
    """The float32 frames ``[T, 3 + 2·polarity_bins, H, W]`` of a structured array of events."""
    x, y, t, width, height = frame.columns_and_size(events, sensor_size, polarity_bins, trim)
    kernels = frame.load_kernels()
    is_on = events["p"] > 0 if polarity_bins else np.zeros(0, bool)
    if not kernels.is_in_order(t):
        order = np.argsort(t)
        x, y, t, is_on = x[order], y[order], t[order], is_on[order] if polarity_bins else is_on
    last = 0 if not len(t) else t[-1] if end is None else np.array(end)[()]
    if len(t) and not -math.inf < t[0] <= t[-1] <= last < math.inf:
        frame.refuse_events(x, y, t, end, sensor_size)
    ages = kernels.ages_of(t, last)
    span = float(ages[:1].sum()) if duration is None else duration
    count, channels = slicing.count(span), 3 + 2 * polarity_bins
    if count * channels * width * height > frame.MAX_VALUES:
        raise InputError(
            f"{count:,} frames of {channels}×{height}×{width} are past the limit of "
            f"{frame.MAX_VALUES:,} values; lower n_frames, lengthen time_window or set duration"
        )
    frames = np.zeros((count, channels, height, width), np.float32)
    if slicing.time_window is None:
        # In units of 1 / count of the events' own, whole times meet the slices' edges exactly.
        span, pace = span or 1.0, float(count)
        if duration == 0:
            ages[ages > 0] = math.inf
        clock = (span, pace, span)
    else:
        clock = (span, 1.0, slicing.time_window)
    scratch = frame.take_scratch(kernels.PLANES * height * width)
    if not kernels.integrate_slices(
        x, y, ages, is_on, *clock, n_time_bins, normalize, scratch, frames
    ):
        frame.refuse_events(x, y, t, end, sensor_size)
    frame.spare_scratch.append(scratch)
    return frames
