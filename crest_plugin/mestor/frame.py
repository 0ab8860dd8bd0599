"""MESTOR as a function of an event array: checks, the kernels' working memory, and resizing."""

import math
from functools import cache
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from crest_plugin.checks import check_pixels
from crest_plugin.errors import InputError

ST_STEPS = 3
ST_ALPHA = 2.0
ST_WEIGHT = 0.15
TIE_MARGIN = 1e-5  # sums of the weight land exactly on thresholds, where rounding must not decide
FULL_SCALE = 4.0  # S and T reach 1 at this many times their typical count
HALF_AREA = 0.4999  # less rounding

MAX_VALUES = 2**28  # in all channels of a frame: 1 GB
MAX_EVENTS = 2**31 - 1  # so that no int32 count can wrap

# Zeroed count planes. Reusing them spares a large sensor the page faults of fresh memory.
spare_scratch: list[np.ndarray] = []


def mestor(
    events: np.ndarray,
    sensor_size: tuple[int, ...] | None,
    n_time_bins: int,
    duration: float | None,
    normalize: bool,
    polarity_bins: int = 0,
    end: float | None = None,
    trim: bool = False,
) -> np.ndarray:
    """The float32 frame ``[3 + 2·polarity_bins, H, W]`` of a structured array of events."""
    x, y, t, width, height = columns_and_size(events, sensor_size, polarity_bins, trim)
    frame = np.zeros((3 + 2 * polarity_bins, height, width), np.float32)
    if len(t) == 0:
        return frame

    kernels = load_kernels()
    scratch = take_scratch(kernels.PLANES * height * width)

    def integrate(first: Any, last: Any) -> bool:
        last = last if end is None else np.array(end)[()]
        span = last.item() - first.item()
        window = float(span if duration is None else duration)
        settings = (window, n_time_bins, normalize, scratch, frame[:3])
        valid = math.isfinite(span) and kernels.integrate(x, y, t, first, last, *settings)
        if valid and polarity_bins:
            kernels.count_polarities(x, y, t, events["p"] > 0, last, window, normalize, frame[3:])
        return valid

    # Events are nearly always in order, which spares a pass to find the first and the last.
    if not (integrate(t[0], t[-1]) or integrate(t.min(), t.max())):
        refuse_events(x, y, t, end, sensor_size)
    spare_scratch.append(scratch)
    return frame


def columns_and_size(
    events: np.ndarray, sensor_size: tuple[int, ...] | None, polarity_bins: int, trim: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]:
    """The events' x, y and t as the kernels take them, and a frame's width and height."""
    x, y, t = _columns(events)
    if trim and len(t):
        x, y = _from_zero(x), _from_zero(y)
    width, height = sensor_size[:2] if sensor_size else _extent(x, y)
    check_values(3 + 2 * polarity_bins, width, height)
    if polarity_bins and "p" not in (events.dtype.names or ()):
        raise InputError("polarity_bins needs events with a field p")
    return x, y, t, width, height


def refuse_events(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    end: float | None,
    sensor_size: tuple[int, ...] | None,
) -> NoReturn:
    """Say what is wrong with events that were found invalid."""
    _check_finite(x=x, y=y, t=t)
    if end is not None and not t.max() <= end < math.inf:
        raise InputError(f"end is {end}, but must be finite, and events go on until {t.max()}")
    raise InputError(
        f"events lie off the sensor: x runs from {x.min()} to {x.max()} and y from {y.min()} "
        f"to {y.max()}, but sensor_size is {sensor_size}. Give the sensor's (width, height), "
        "or drop those events first (Tonic's SpatialJitter has clip_outliers=True)"
    )


def resize(frame: np.ndarray, size: tuple[int, int], normalized: bool) -> np.ndarray:
    """A MESTOR frame, or a sequence of them, at ``size`` (height, width), by area.

    ST stays binary: 1 where at least half the area was 1. Scaled channels keep their mean, and
    counts keep their sum.
    """
    planes = frame.reshape(-1, *frame.shape[-2:])
    check_values(len(planes), size[1], size[0])
    resized = load_kernels().resize_area(planes, *size).reshape(*frame.shape[:-2], *size)
    resized[..., 0, :, :] = resized[..., 0, :, :] >= HALF_AREA
    if normalized:
        return np.minimum(resized, 1, out=resized)
    resized[..., 1:, :, :] *= frame.size / resized.size
    return resized


def check_values(channels: int, width: int, height: int) -> None:
    """Refuse a frame whose channels together would take more than a gigabyte."""
    if channels * width * height > MAX_VALUES:
        raise InputError(
            f"{channels} channels of {width}×{height} are past the limit of {MAX_VALUES:,} values; "
            "lower polarity_bins"
        )


@cache
def load_kernels() -> ModuleType:
    """The module of Numba kernels."""
    from crest_plugin.mestor import kernels  # Numba takes a while to import

    return kernels


def _columns(events: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    fields = events.dtype.fields if isinstance(events, np.ndarray) else None
    if not (fields and "x" in fields and "y" in fields and "t" in fields and events.ndim == 1):
        found = type(events).__name__
        if isinstance(events, np.ndarray):
            found = f"an array of shape {events.shape} and dtype {events.dtype}"
        raise InputError(
            f"MESTOR needs a 1-D structured array with fields x, y and t, but got {found}. "
            "Put it before any transform that makes frames; audio events have no y"
        )
    if len(events) > MAX_EVENTS:
        raise InputError(f"{len(events):,} events are past the limit of {MAX_EVENTS:,} a frame")
    events = np.asarray(events)
    return _native(events["x"]), _native(events["y"]), _native(events["t"])


def _native(column: np.ndarray) -> np.ndarray:
    """The column as native integers or float64, copied only if it is neither."""
    if column.dtype.kind in "iu":
        return column if column.dtype.isnative else column.astype(np.int64)
    return column.astype(np.float64, copy=False)


def _from_zero(column: np.ndarray) -> np.ndarray:
    """The coordinates, moved by whole pixels. Invalid ones stay, to be refused."""
    least = column.min()
    return column - int(least) if 1 <= least < math.inf else column


def _extent(x: np.ndarray, y: np.ndarray) -> tuple[int, int]:
    right, bottom = x.max(initial=0), y.max(initial=0)
    _check_finite(x=right, y=bottom)
    width, height = int(right) + 1, int(bottom) + 1
    check_pixels("the events' extent", width, height)
    return width, height


def _check_finite(**columns: Any) -> None:
    for name, column in columns.items():
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            raise InputError(f"events hold NaN or infinity in {name}; drop those events first")


def take_scratch(size: int) -> np.ndarray:
    """At least so many int32 zeros, to be put back into ``spare_scratch`` as zeros."""
    try:
        scratch = spare_scratch.pop()  # atomic, so each thread gets its own
    except IndexError:
        return np.zeros(size, np.int32)
    return scratch if len(scratch) >= size else np.zeros(size, np.int32)
