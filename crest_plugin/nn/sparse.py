"""Convolutions over occupied voxels, as a gather, a matrix product for each tap, and a sum.

They are made of operations that pass spikes on, so they run under ``crest.spiking`` and
``crest.profile`` as they are, on any device.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from crest_plugin.functional.rows import add_rows, take_rows
from crest_plugin.functional.voxels import Rules, Voxels, uncounted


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
        currents = _currents(features, self.weight.unbind(), rules)
        with uncounted():  # each synapse's accumulate is this addition
            total = currents.new_zeros(outputs, currents.shape[1])
            return add_rows(total, rules.targets, currents)


class SubmanifoldConv(SparseConv):
    """A 3×3×3 convolution with outputs at the occupied voxels alone (Graham et al., CVPR 2018)."""

    def __init__(self, in_channels: int, out_channels: int, dilation: int = 1) -> None:
        super().__init__(in_channels, out_channels, 27)
        self.dilation = dilation

    def forward(self, features: Tensor, voxels: Voxels) -> Tensor:  # type: ignore[override]
        """``[V, out_channels]`` from ``features`` ``[V, in_channels]``."""
        rules, taps = voxels.neighbours(self.dilation), self.weight.unbind()
        centre, currents = linear(features, taps[13]), _currents(features, taps, rules)
        with uncounted():
            return add_rows(centre, rules.targets, currents)


def _currents(features: Tensor, taps: tuple[Tensor, ...], rules: Rules) -> Tensor:
    parts = take_rows(features, rules.sources).split(rules.counts)
    used = [tap for tap, count in enumerate(rules.counts) if count] or [0]
    return torch.cat([linear(parts[tap], taps[tap]) for tap in used])
