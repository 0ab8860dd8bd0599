"""Points in space and time, sorted so that their neighbours can be found by merging.

Time and memory grow with the number of points, not with the volume that they lie in.
"""

from itertools import product

import torch
from torch import Tensor

from crest_plugin.tensor_checks import require
from crest_plugin.torch_internals import is_plain_memory

REACH = 4  # the furthest that the network's kernels look along an axis


class Sites:
    """The rows of ``coords`` ``[N, 4]`` (recording, x, y, time), each as one number.

    Each axis has ``reach`` empty places after it, so that no step of that length wraps around.

    Attributes:
        keys: ``[N]`` in rising order.
        order: ``[N]``, the row of each key.
        strides: ``[4]``, what one step along each axis adds to a key.
    """

    def __init__(self, coords: Tensor, reach: int = REACH) -> None:
        self.coords, self.reach = coords, reach
        axes = coords.T.contiguous()
        low, high = axes.aminmax(dim=1) if len(coords) else axes.new_zeros(2, 4)
        volume = (high.double() - low + (1 + reach)).prod()
        require(volume < 2**62, "coords span too much; number recordings, and count ms, from 0")
        _, *extents = (high - low + (1 + reach)).unbind()
        x, y, t = extents
        self.strides = torch.stack([x * y * t, y * t, t, torch.ones_like(t)])
        keys = axes[0] - low[0]
        for axis, extent in enumerate(extents, start=1):
            keys.mul_(extent).add_(axes[axis]).sub_(low[axis])
        self.keys, self.order = keys.sort()

    def __len__(self) -> int:
        return len(self.keys)


def run_numbers(values: Tensor) -> Tensor:
    """For each of the sorted ``values``, how many distinct ones are smaller."""
    return (values != torch.cat([values[:1], values[:-1]])).cumsum(0)


def neighbourhood_sums(sites: Sites, values: Tensor, side: int, duration: int) -> Tensor:
    """For each key, the sum of float64 ``values`` over side × side × duration places around it."""
    steps = range(-(side // 2), side // 2 + 1)
    shifts = torch.stack(
        [dx * sites.strides[1] + dy * sites.strides[2] for dx, dy in product(steps, steps)]
    )
    # Time is the last axis, so each pixel's share of a neighbourhood is one run of keys.
    totals = torch.nn.functional.pad(values, (1, 0)).cumsum(0)
    if _has_kernels(sites.keys):
        from crest_plugin.tasks.segmentation.sparse.sites_kernels import sum_runs  # imports Numba

        arrays = (tensor.numpy() for tensor in (sites.keys, totals, shifts))
        return torch.from_numpy(sum_runs(*arrays, duration // 2))
    sums = torch.zeros_like(values)
    for shift in shifts:
        sums += totals[
            torch.searchsorted(sites.keys, sites.keys + shift + duration // 2, right=True)
        ]
        sums -= totals[torch.searchsorted(sites.keys, sites.keys + shift - duration // 2)]
    return sums


def forward_pairs(keys: Tensor, strides: Tensor, dilation: int) -> list[Tensor]:
    """For each of the 13 taps after the centre of a 3×3×3 kernel, the pairs ``[2, P]`` (i, j) in
    which the distinct key j lies at that tap of key i."""
    steps = torch.tensor([(0, 0), (0, 1), (1, -1), (1, 0), (1, 1)], device=keys.device)
    shifts = (steps * strides[1:3]).sum(1) * dilation
    if _has_kernels(keys):
        from crest_plugin.tasks.segmentation.sparse.sites_kernels import match_three

        rows = (match_three(keys.numpy(), shift, dilation) for shift in shifts.tolist())
        return [torch.from_numpy(pairs) for row in rows for pairs in row][2:]
    pairs = []
    for shift, step in list(product(shifts, (-dilation, 0, dilation)))[2:]:
        found = torch.searchsorted(keys, keys + shift + step).clamp(max=len(keys) - 1)
        rows = (keys[found] == keys + shift + step).nonzero()[:, 0]
        pairs.append(torch.stack([rows, found[rows]]))
    return pairs


def _has_kernels(keys: Tensor) -> bool:
    return keys.is_cpu and is_plain_memory(keys)
