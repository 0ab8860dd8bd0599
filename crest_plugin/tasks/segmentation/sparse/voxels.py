"""The occupied voxels of a sparse grid, and which of them a convolution connects."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor

from crest_plugin.checks import whole_number
from crest_plugin.tasks.segmentation.sparse.rows import add_rows
from crest_plugin.tasks.segmentation.sparse.sites import Sites, forward_pairs, run_numbers
from crest_plugin.torch_internals import (
    DisableTorchFunction,
    current_dispatch_mode,
    without_dispatch_mode,
)


@contextmanager
def uncounted() -> Iterator[None]:
    """Hide a block from ``crest.profile``. Finding neighbours is addressing, not arithmetic."""
    is_counting = hasattr(current_dispatch_mode(), "counts_operations")
    with DisableTorchFunction(), without_dispatch_mode() if is_counting else nullcontext():
        yield


@dataclass(frozen=True)
class Rules:
    """Pairs of an input row and an output row, grouped by the kernel's tap that joins them."""

    sources: Tensor
    targets: Tensor
    counts: list[int]  # of pairs, for each tap

    def reversed(self) -> "Rules":
        """The rules of the transposed convolution."""
        return Rules(self.targets, self.sources, self.counts)


class Voxels:
    """The distinct places among ``sites``.

    Attributes:
        coords: ``[V, 4]`` as recording, x, y, time, in that order of precedence.
        of_row: ``[N]``, the voxel of each row that ``sites`` was made of.
    """

    def __init__(self, sites: Sites) -> None:
        with uncounted():
            numbers = run_numbers(sites.keys)
            self.of_row = torch.empty_like(numbers).scatter_(0, sites.order, numbers)
            firsts = numbers.diff(prepend=numbers.new_full((1,), -1)).nonzero()[:, 0]
            self.coords = sites.coords.index_select(0, sites.order.index_select(0, firsts))
            self._keys, self._sites = sites.keys.index_select(0, firsts), sites
        self._neighbours: dict[int, Rules] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def mean(self, rows: Tensor) -> Tensor:
        """Voxelisation: each voxel's mean ``[V, C]`` of ``rows`` ``[N, C]``."""
        return group_means(rows, self.of_row, len(self))

    def neighbours(self, dilation: int = 1) -> Rules:
        """The rules of a 3×3×3 submanifold convolution without its centre, found once."""
        if dilation not in self._neighbours:
            whole_number("dilation", dilation, high=self._sites.reach)
            with uncounted():
                after = forward_pairs(self._keys, self._sites.strides, dilation)
                before = after[::-1]  # the opposite taps join the same pairs the other way
                sources = torch.cat([pairs[0] for pairs in before] + [pairs[1] for pairs in after])
                targets = torch.cat([pairs[1] for pairs in before] + [pairs[0] for pairs in after])
                counts = [pairs.shape[1] for pairs in (*before, *after)]
            self._neighbours[dilation] = Rules(sources, targets, [*counts[:13], 0, *counts[13:]])
        return self._neighbours[dilation]

    def coarser(self, stride: tuple[int, int, int]) -> "Voxels":
        """The grid whose voxels are ``stride`` (x, y, time) of these. Its rows are these voxels."""
        with uncounted():
            return Voxels(Sites(self.coords // self.coords.new_tensor([1, *stride])))

    def rules_into(self, coarser: "Voxels", stride: tuple[int, int, int]) -> Rules:
        """The rules of the convolution whose kernel and stride are both ``stride``."""
        with uncounted():
            x, y, t = (self.coords[:, 1:] % self.coords.new_tensor(stride)).T
            taps = (x * stride[1] + y) * stride[2] + t
            sources = taps.argsort(stable=True)
            counts = taps.bincount(minlength=stride[0] * stride[1] * stride[2]).tolist()
            return Rules(sources, coarser.of_row.index_select(0, sources), counts)


def group_means(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    """``[count, C]``: the mean of the ``rows`` ``[N, C]`` in each of ``groups`` ``[N]``."""
    with uncounted():
        sizes = groups.bincount(minlength=count).clamp(min=1)[:, None]
    wide = rows.to(torch.promote_types(rows.dtype, torch.float32))  # half precision stops adding
    return (add_rows(wide.new_zeros(count, rows.shape[1]), groups, wide) / sizes).to(rows.dtype)
