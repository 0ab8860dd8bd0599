"""MESTOR for a batch of event lists, in tensor operations that never make a GPU wait.

One sample on a CPU is many times quicker by the kernels in ``kernels.py``, which a test holds
this equal to.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from crest_plugin.mestor.frame import (
    FULL_SCALE,
    HALF_AREA,
    ST_ALPHA,
    ST_STEPS,
    ST_WEIGHT,
    TIE_MARGIN,
)
from crest_plugin.mestor.sequence import Slicing
from crest_plugin.tensor_checks import require


def mestor_batch(
    events: Tensor,
    samples: int,
    sensor_size: tuple[int, ...],
    n_time_bins: int,
    duration: float | None,
    normalize: bool,
    polarity_bins: int,
    slicing: Slicing | None = None,
) -> Tensor:
    """Frames ``[samples, 3 + 2·polarity_bins, H, W]`` of integer rows sample, x, y, t, p.

    With ``slicing`` there are T of them for each sample, one sample after the other.
    """
    sample, x, y, t, p = events.long().T
    width, height = sensor_size[:2]
    require((sample >= 0) & (sample < samples), "an event's sample is not below samples")
    require((x >= 0) & (x < width) & (y >= 0) & (y < height), "events lie off the sensor")
    last, first = (
        t.new_zeros(samples).scatter_reduce_(0, sample, t, extreme, include_self=False)[sample]
        for extreme in ("amax", "amin")
    )
    age = (last - t).double()
    window = (last - first).double() if duration is None else torch.full_like(age, duration)
    is_within = age <= window
    if slicing:
        count, index, age, window = _slices(age, window, duration, slicing)
        sample, samples = sample * count + index, samples * count

    def counted(plane: Tensor, planes: int) -> Tensor:
        place = ((sample * planes + plane) * height + y) * width + x
        counts = age.new_zeros(samples * planes * height * width, dtype=torch.float32)
        counts.index_add_(0, place, is_within.float())
        return counts.view(samples, planes, height, width)

    edges = torch.stack([age > step * window / n_time_bins for step in range(1, ST_STEPS + 1)])
    counts = counted(edges.sum(0), ST_STEPS + 1)  # the newest bins first, then all earlier ones
    scaled = [_scaled(counts[:, step, None], 1) for step in range(min(ST_STEPS, n_time_bins))]
    total = counts.sum(1, keepdim=True)
    newest = counts[:, :1]
    if normalize:
        total, newest = _scaled(total), _scaled(newest)
    channels = [_continuous(scaled), total, newest]
    if n_time_bins == 1:  # every pixel passes, but an empty frame is zero
        channels[0] *= total.amax((2, 3), keepdim=True) > 0
    if polarity_bins:
        bins_back = (age * polarity_bins / torch.where(window > 0, window, 1)).ceil()
        time_bin = polarity_bins - bins_back.clamp(1, polarity_bins).long()
        by_polarity = counted(2 * time_bin + (p > 0), 2 * polarity_bins)
        channels.append(_scaled(by_polarity) if normalize else by_polarity)
    return torch.cat(channels, dim=1)


def _slices(
    age: Tensor, span: Tensor, duration: float | None, slicing: Slicing
) -> tuple[int, Tensor, Tensor, Tensor]:
    """T, and for each event its slice, its age in that slice, and the slice's length."""
    if slicing.time_window is None:
        count, length = slicing.count(0), torch.where(span > 0, span, 1)
        time = (length - age) * count
    else:
        if duration is None:  # the one case in which a GPU is waited for
            duration = float(span.max()) if len(span) else 0.0
        count, length = slicing.count(duration), torch.full_like(span, slicing.time_window)
        time = span - age
    index = ((time / length).ceil() - 1).clamp(0, count - 1)
    return count, index.long(), ((index + 1) * length - time).clamp(min=0), length


def resize_batch(frames: Tensor, size: tuple[int, int], normalized: bool) -> Tensor:
    """As ``frame.resize``, for ``[B, C, H, W]``."""
    down = _areas(frames.shape[2], size[0], frames.device)
    across = _areas(frames.shape[3], size[1], frames.device)
    resized = (down @ frames.double() @ across.T).float()  # float64 escapes autocast and TF32
    resized[:, 0] = resized[:, 0] >= HALF_AREA
    if normalized:
        return resized.clamp_(max=1)
    resized[:, 1:] *= frames.shape[2] * frames.shape[3] / (size[0] * size[1])
    return resized


def _areas(old: int, new: int, device: torch.device) -> Tensor:
    """``[new, old]``: the share of each new pixel that each old one covers."""
    edges = torch.arange(new + 1, dtype=torch.float64, device=device) * (old / new)
    covered = (edges[:, None] - torch.arange(old, device=device)).clamp(0, 1)
    return covered.diff(dim=0) * (new / old)


def _scaled(counts: Tensor, full_scale: float = FULL_SCALE) -> Tensor:
    """Counts that reach 1 at ``full_scale`` times their harmonic mean without the largest."""
    flat = counts.flatten(1)
    active, largest = (flat > 0).sum(1), flat.amax(1).clamp(min=1).double()
    reciprocals = ((flat > 0) / flat.clamp(min=1)).sum(1, dtype=torch.float64)
    typical = torch.where(active < 2, largest, (active - 1) / (reciprocals - 1 / largest))
    return (counts * (1 / (full_scale * typical)).float().view(-1, 1, 1, 1)).clamp_(max=1)


def _continuous(newest_first: list[Tensor]) -> Tensor:
    potential = fired = torch.zeros_like(newest_first[0])
    for step, scaled in enumerate(reversed(newest_first), start=1):
        potential = potential + avg_pool2d(scaled, 3, 1, 1, divisor_override=1) * ST_WEIGHT
        spikes = potential >= ST_ALPHA / 2**step - TIE_MARGIN
        potential, fired = potential - spikes * (ST_ALPHA / 2**step), fired + spikes
    return (fired >= len(newest_first) - 1).float()
