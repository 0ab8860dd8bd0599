"""Convolutions over occupied voxels, as a gather, a matrix product for each tap, and a sum.

They are made of operations that pass spikes on, so they run under ``crest.spiking`` and
``crest.profile`` as they are, on any device.
"""

import math
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from crest_plugin.tasks.segmentation.sparse.rows import add_rows, take_rows
from crest_plugin.tasks.segmentation.sparse.voxels import Rules, Voxels, uncounted

_BLOCK = 2**18  # values gathered at a time, which stay in the cache until they are added


class SparseConv(nn.Module):
    """A convolution along ``Rules``: strided with ``rules_into``, inverse with those reversed.

    ``weight`` is ``[taps, out_channels, in_channels]``, with the taps in x, y, time order.
    """

    def __init__(self, in_channels: int, out_channels: int, taps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(taps, out_channels, in_channels))
        bound = 1 / math.sqrt(in_channels)  # most voxels are reached through one tap alone
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, features: Tensor, rules: Rules, outputs: int) -> Tensor:
        """``[outputs, out_channels]`` from ``features`` ``[V, in_channels]``."""
        return _summed(features, self.weight.unbind(), rules, outputs)


class SubmanifoldConv(SparseConv):
    """A 3×3×3 convolution with outputs at the occupied voxels alone (Graham et al., CVPR 2018)."""

    def __init__(self, in_channels: int, out_channels: int, dilation: int = 1) -> None:
        super().__init__(in_channels, out_channels, 27)
        self.dilation = dilation

    def forward(self, features: Tensor, voxels: Voxels) -> Tensor:  # type: ignore[override]
        """``[V, out_channels]`` from ``features`` ``[V, in_channels]``."""
        rules, taps = voxels.neighbours(self.dilation), self.weight.unbind()
        return _summed(features, taps, rules, len(voxels), linear(features, taps[13]))


def _summed(
    features: Tensor,
    taps: tuple[Tensor, ...],
    rules: Rules,
    outputs: int,
    total: Tensor | None = None,
) -> Tensor:
    """``total``, or zeros, plus what each pair of ``rules`` carries."""
    # The backward pass of each gather costs a whole input, so training makes only one.
    in_blocks = features.is_cpu and not features.requires_grad
    block = max(1, _BLOCK // features.shape[1] if in_blocks else len(rules.sources))
    stops = list(accumulate(rules.counts))
    for start in range(0, stops[-1], block):
        own = slice(start, start + block)
        counts = np.diff(np.clip(stops, own.start, own.stop), prepend=start).tolist()
        parts = take_rows(features, rules.sources[own]).split(counts)
        currents = [linear(parts[tap], taps[tap]) for tap, count in enumerate(counts) if count]
        with uncounted():  # each synapse's accumulate is this addition
            joined = torch.cat(currents) if len(currents) > 1 else currents[0]
            total = joined.new_zeros(outputs, joined.shape[1]) if total is None else total
            total = add_rows(total, rules.targets[own], joined)
    return features.new_zeros(outputs, len(taps[0])) if total is None else total
