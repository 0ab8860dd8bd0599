"""Numba kernels of MESTOR (the paper's Eq. 14-20).

Events are counted in four flat planes: the last three bins, newest first, and everything earlier.
When events are sparse, later passes visit only the pixels that were hit, so the cost follows the
smaller of the sensor and the events.
"""

from typing import Any

import numpy as np
from numba import float32, int32, uint64

from crest_plugin.kernels.compiling import kernel
from crest_plugin.mestor.frame import FULL_SCALE, ST_ALPHA, ST_STEPS, ST_WEIGHT, TIE_MARGIN

PLANES = ST_STEPS + 1

_PIXELS_PER_SPARSE_EVENT = 4
_STRETCH = 16  # pixels of one row that the sparse path fires or skips together
_LEAST_SUPPORT = 5  # two spikes take 0.5 + 0.25, which is five inputs of at most 0.15


@kernel
def integrate(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    first: Any,
    last: Any,
    duration: float,
    n_bins: int,
    normalize: bool,
    scratch: np.ndarray,
    frame: np.ndarray,
) -> bool:
    """Fill the zeroed ``frame`` [3, H, W] from the events within ``duration`` of ``last``.

    Returns False, with the frame still zero, if an event lies off the frame or outside the times
    ``first`` to ``last``. ``scratch`` holds at least ``PLANES·H·W`` int32 zeros, and is left so.
    """
    _, height, width = frame.shape
    pixels = height * width
    counts = scratch[: PLANES * pixels].reshape(PLANES, pixels)
    limits = (width, height, first, last)
    bin_ages = (duration / n_bins, 2 * duration / n_bins, 3 * duration / n_bins)

    # With fewer than three bins, less than _LEAST_SUPPORT can make a pixel fire.
    if n_bins < ST_STEPS or len(t) * _PIXELS_PER_SPARSE_EVENT > pixels:
        for i in range(len(t)):
            valid, pixel, age, plane = _locate(x[i], y[i], t[i], limits, bin_ages)
            if not valid:
                counts[:] = 0
                return False
            counts[plane, pixel] += age <= duration
        _fill_dense(counts, min(n_bins, ST_STEPS), normalize, frame)
        return True

    # Pixels that are hit get consecutive slots. Until S is written, its plane holds slot + 1.
    slot_of = frame[1].reshape(-1).view(np.uint32)
    hit, packed = np.empty(len(t) + 1, np.uint32), np.zeros((PLANES, len(t)), np.int32)
    n_hit = uint64(0)
    for i in range(len(t)):
        valid, pixel, age, plane = _locate(x[i], y[i], t[i], limits, bin_ages)
        if not valid:
            slot_of[:] = 0
            return False
        if age <= duration:
            hit[n_hit] = pixel
            fresh = uint64(slot_of[pixel] == 0)
            n_hit += fresh
            slot = uint64(slot_of[pixel]) + fresh * n_hit
            slot_of[pixel] = slot
            packed[plane, slot - uint64(1)] += 1
    _fill_sparse(counts, packed, hit[:n_hit], normalize, frame)
    return True


@kernel
def integrate_slices(
    x: np.ndarray,
    y: np.ndarray,
    ages: np.ndarray,
    is_on: np.ndarray,
    span: float,
    pace: float,
    length: float,
    n_bins: int,
    normalize: bool,
    scratch: np.ndarray,
    frames: np.ndarray,
) -> bool:
    """``integrate`` and ``count_polarities`` for each of the zeroed ``frames`` [T, C, H, W].

    Events come oldest first. One's time is (``span`` − its age)·``pace``, and frame k takes those
    after k·``length`` up to (k + 1)·``length``. ``ages`` is overwritten.
    """
    t, stop = ages, 0
    while stop < len(t) and ages[stop] > span:
        stop += 1
    for k in range(len(frames)):
        start, limit = stop, (k + 1) * length if k < len(frames) - 1 else np.inf
        while stop < len(t):
            time = (span - ages[stop]) * pace
            if time > limit:
                break
            t[stop] = min(max(time - k * length, 0.0), length)  # so that rounding drops no event
            stop += 1
        if stop == start:
            continue
        xs, ys, ts, frame = x[start:stop], y[start:stop], t[start:stop], frames[k]
        if not integrate(xs, ys, ts, 0.0, length, length, n_bins, normalize, scratch, frame[:3]):
            return False
        if len(frame) > 3:
            count_polarities(xs, ys, ts, is_on[start:stop], length, length, normalize, frame[3:])
    return True


@kernel
def is_in_order(t: np.ndarray) -> bool:
    """Whether the times never fall. NaN is out of order."""
    in_order = True
    for i in range(1, len(t)):
        in_order &= t[i - 1] <= t[i]
    return in_order


@kernel
def ages_of(t: np.ndarray, last: Any) -> np.ndarray:
    """How long before ``last`` each time is, as float64."""
    found = np.empty(len(t))
    for i in range(len(t)):
        found[i] = last - t[i]
    return found


@kernel
def count_polarities(
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    is_on: np.ndarray,
    last: Any,
    duration: float,
    normalize: bool,
    planes: np.ndarray,
) -> None:
    """Fill the zeroed ``planes`` [2·bins, H, W], oldest bin first and OFF before ON.

    ``integrate`` must have found the events valid.
    """
    bins = len(planes) // 2
    span = duration if duration > 0 else 1.0
    for i in range(len(t)):
        age = np.float64(last - t[i])
        if age <= duration:
            time_bin = bins - min(max(int(np.ceil(age * bins / span)), 1), bins)
            planes[uint64(2 * time_bin + is_on[i]), uint64(y[i]), uint64(x[i])] += float32(1)
    if normalize:
        flat = planes.reshape(-1)
        _saturate(flat, FULL_SCALE * _typical(flat))


@kernel(inline="always")
def _locate(
    x: Any, y: Any, t: Any, limits: tuple[Any, ...], bin_ages: tuple[float, ...]
) -> tuple[bool, Any, float, Any]:
    """Whether the event is within bounds (NaN is not), its flat pixel, its age and its plane."""
    width, height, first, last = limits
    valid = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (t >= first) & (t <= last)
    age = np.float64(last - t)
    plane = (age > bin_ages[0]) + (age > bin_ages[1]) + (age > bin_ages[2])
    return valid, uint64(y) * uint64(width) + uint64(x), age, uint64(plane)


@kernel
def _fill_dense(counts: np.ndarray, steps: int, normalize: bool, frame: np.ndarray) -> None:
    _, height, width = frame.shape
    flat = frame.reshape(3, -1)
    typical = _count_channels(counts, normalize, flat[1], flat[2])
    columns = np.empty((ST_STEPS, width + 2), np.float32)
    for y in range(height):
        _fire(counts, typical, steps, y, 0, width, columns, frame)
    counts.reshape(-1)[:] = 0


@kernel
def _fill_sparse(
    counts: np.ndarray, packed: np.ndarray, hit: np.ndarray, normalize: bool, frame: np.ndarray
) -> None:
    _, height, width = frame.shape
    flat = frame.reshape(3, -1)
    channels = np.empty((2, packed.shape[1]), np.float32)
    typical = _count_channels(packed, normalize, channels[0], channels[1])
    for slot in range(len(hit)):
        flat[1, hit[slot]] = channels[0, slot]

    recent = [_nonzero(packed[plane]) for plane in range(ST_STEPS)]
    for slot in recent[0]:
        flat[2, hit[slot]] = channels[1, slot]
    stretches = width // _STRETCH + 1
    support = np.zeros((height + 2) * stretches, np.uint8)  # inputs in or beside each stretch
    for plane in range(ST_STEPS):
        for slot in recent[plane]:
            counts[plane, hit[slot]] = packed[plane, slot]
            y = hit[slot] // np.uint32(width)
            x = int(hit[slot] - y * np.uint32(width))
            left, right = max(x - 1, 0) // _STRETCH, (x + 1) // _STRETCH
            support[uint64((y + 1) * stretches + left)] += 1
            support[uint64((y + 1) * stretches + right)] += right != left
    nearby = support[: -2 * stretches] + support[stretches:-stretches] + support[2 * stretches :]
    columns = np.empty((ST_STEPS, _STRETCH + 2), np.float32)
    for stretch in _nonzero(nearby >= _LEAST_SUPPORT):
        y, start = stretch // stretches, stretch % stretches * _STRETCH
        _fire(counts, typical, ST_STEPS, y, start, min(width, start + _STRETCH), columns, frame)
    for plane in range(ST_STEPS):
        for slot in recent[plane]:
            counts[plane, hit[slot]] = 0


@kernel
def _nonzero(values: np.ndarray) -> np.ndarray:
    """``np.flatnonzero`` without a branch, which random events would mispredict."""
    found, n_found = np.empty(len(values) + 1, np.uint32), uint64(0)
    for i in range(len(values)):
        found[n_found] = i
        n_found += uint64(values[i] != 0)
    return found[:n_found]


@kernel
def _count_channels(
    counts: np.ndarray, normalize: bool, spatial: np.ndarray, temporal: np.ndarray
) -> tuple[float, float, float]:
    """Write S and T. Returns the typical count of each of the last three bins."""
    newest, middle, oldest, earlier = counts[0], counts[1], counts[2], counts[3]
    for i in range(len(spatial)):
        spatial[i] = int32(newest[i] + middle[i] + oldest[i] + earlier[i])
        temporal[i] = newest[i]
    typical = (_typical(counts[0]), _typical(counts[1]), _typical(counts[2]))
    if normalize:
        _saturate(spatial, FULL_SCALE * _typical(spatial))
        _saturate(temporal, FULL_SCALE * typical[0])
    return typical


@kernel
def _typical(counts: np.ndarray) -> float:
    """The harmonic mean of the counts above zero, without the largest: hot pixels barely count."""
    active, reciprocals, largest = 0, 0.0, 0
    for start in range(0, len(counts), 4096):  # short sums stay accurate in float32
        block = _block_statistics(counts[start : start + 4096])
        active, reciprocals = active + block[0], reciprocals + block[1]
        largest = max(largest, block[2])
    if active < 2:
        return max(largest, 1)
    return (active - 1) / (reciprocals - 1 / largest)


@kernel(fastmath={"reassoc", "nsz"})
def _block_statistics(counts: np.ndarray) -> tuple[int, float, int]:
    active, reciprocals, largest = float32(0), float32(0), int32(0)
    for i in range(len(counts)):
        count = int32(counts[i])
        present = float32(count > 0)
        active += present
        reciprocals += present / float32(max(count, int32(1)))
        largest = max(largest, count)
    return int(active), reciprocals, largest


@kernel
def _saturate(image: np.ndarray, full_scale: float) -> None:
    gain = float32(1 / full_scale)
    for i in range(len(image)):
        image[i] = min(image[i] * gain, float32(1))


@kernel(inline="always")
def _fire(
    counts: np.ndarray,
    typical: tuple[float, float, float],
    steps: int,
    y: int,
    start: int,
    stop: int,
    columns: np.ndarray,
    frame: np.ndarray,
) -> None:
    """Write ST for pixels ``start`` to ``stop`` of row ``y``. ``columns`` is working space."""
    _, height, width = frame.shape
    low, high = max(start - 1, 0), min(stop + 1, width)
    above, below = uint64(max(y - 1, 0) * width + low), uint64(min(y + 1, height - 1) * width + low)
    here, offset, one = uint64(y * width + low), uint64(low - start + 1), float32(1)
    has_above, has_below = float32(y > 0), float32(y < height - 1)
    for plane in range(ST_STEPS):
        gain = float32(1 / typical[plane])
        columns[plane, 0] = columns[plane, stop - start + 1] = 0
        for i in range(uint64(high - low)):
            columns[plane, offset + i] = (
                min(float32(counts[plane, above + i]) * gain, one) * has_above
                + min(float32(counts[plane, here + i]) * gain, one)
                + min(float32(counts[plane, below + i]) * gain, one) * has_below
            )
    for i in range(uint64(stop - start)):
        potential, fired = float32(0), float32(0)
        for plane in range(ST_STEPS - 1, -1, -1):
            nearby = columns[plane, i] + columns[plane, i + uint64(1)]
            potential += (nearby + columns[plane, i + uint64(2)]) * float32(ST_WEIGHT)
            # With fewer than three bins the oldest planes are empty, so they never fire.
            threshold = float32(ST_ALPHA * (1 << plane) / (1 << steps))
            spike = float32(potential >= threshold - float32(TIE_MARGIN))
            potential -= spike * threshold
            fired += spike
        frame[0, y, uint64(start) + i] = fired >= float32(steps - 1)


@kernel
def resize_area(frame: np.ndarray, height: int, width: int) -> np.ndarray:
    """``frame`` [C, H, W] as [C, height, width]: each pixel is the mean of the area it covers."""
    rows = _resize_rows(frame, height)
    transposed = _resize_rows(np.ascontiguousarray(rows.transpose(0, 2, 1)), width)
    return np.ascontiguousarray(transposed.transpose(0, 2, 1))


@kernel
def _resize_rows(frame: np.ndarray, height: int) -> np.ndarray:
    channels, old_height, width = frame.shape
    resized = np.zeros((channels, height, width), np.float32)
    for row in range(height):
        top, bottom = row * old_height, (row + 1) * old_height  # in 1/height of an old row
        for old_row in range(top // height, (bottom - 1) // height + 1):
            overlap = min(bottom, (old_row + 1) * height) - max(top, old_row * height)
            share = float32(overlap / old_height)
            for channel in range(channels):
                for i in range(width):
                    resized[channel, row, i] += share * frame[channel, old_row, i]
    return resized
