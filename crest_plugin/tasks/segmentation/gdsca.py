"""EV-SpSegNet's block: grouped dilated sparse convolution with attention (GDSCA)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.backbones.neurons import Neurons
from crest_plugin.tasks.segmentation.sparse.convolution import SubmanifoldConv
from crest_plugin.tasks.segmentation.sparse.rows import take_rows
from crest_plugin.tasks.segmentation.sparse.voxels import Voxels, group_means

DILATIONS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Level:
    """One grid of the U-Net, and the groups that its voxels are pooled in."""

    voxels: Voxels
    patch: Tensor  # [V], of each voxel
    scene: Tensor  # [V], the recording, or the 8 s of it
    patches_by_scene: list[int]


class Synaptic(nn.Module):
    """Neuron → layer → BatchNorm. Further arguments go to the layer."""

    def __init__(self, neuron: nn.Module, layer: nn.Module, channels: int) -> None:
        super().__init__()
        self.neuron, self.layer, self.norm = neuron, layer, nn.BatchNorm1d(channels)

    def forward(self, potentials: Tensor, *geometry: Any) -> Tensor:
        return self.norm(self.layer(self.neuron(potentials), *geometry))


def pointwise(neuron: nn.Module, before: int, after: int) -> Synaptic:
    """Neuron → linear layer → BatchNorm."""
    return Synaptic(neuron, nn.Linear(before, after, bias=False), after)


class PlainBlock(nn.Module):
    """What stands in GDSCA's place without it: one submanifold convolution and a shortcut."""

    def __init__(self, neurons: Neurons, channels: int) -> None:
        super().__init__()
        self.conv = Synaptic(neurons.hidden(), SubmanifoldConv(channels, channels), channels)

    def forward(self, potentials: Tensor, level: Level) -> Tensor:
        return potentials + self.conv(potentials, level.voxels)


class GDSCA(nn.Module):
    """Pointwise, four dilations, squeeze-and-excitation, pointwise with a shortcut, attention."""

    def __init__(self, neurons: Neurons, channels: int) -> None:
        super().__init__()
        self.before = pointwise(neurons.hidden(), channels, channels)
        self.dilated = Synaptic(neurons.hidden(), _DilatedGroups(channels), channels)
        self.gate = nn.Sequential(
            nn.Linear(channels, channels // 4),
            nn.ReLU(),
            nn.Linear(channels // 4, channels),
            nn.Sigmoid(),
        )
        self.after = pointwise(neurons.hidden(), channels, channels)
        self.attention = _PatchAttention(channels)

    def forward(self, potentials: Tensor, level: Level) -> Tensor:
        spread = self.dilated(self.before(potentials), level.voxels)
        gates = self.gate(group_means(spread, level.scene, len(level.patches_by_scene)))
        potentials = potentials + self.after(spread * take_rows(gates, level.scene))
        return potentials + self.attention(potentials, level)


class _DilatedGroups(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        share = channels // len(DILATIONS)
        self.convs = nn.ModuleList(SubmanifoldConv(share, share, step) for step in DILATIONS)

    def forward(self, spikes: Tensor, voxels: Voxels) -> Tensor:
        groups = zip(self.convs, spikes.chunk(len(DILATIONS), dim=1), strict=True)
        return torch.cat([conv(group, voxels) for conv, group in groups], dim=1)


class _PatchAttention(nn.Module):
    """Pools voxels into patches, attends across a scene's patches, and spreads the result back."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project, self.output = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)
        nn.init.zeros_(self.output.weight)

    def forward(self, potentials: Tensor, level: Level) -> Tensor:
        patches = self.project(group_means(potentials, level.patch, sum(level.patches_by_scene)))
        attended = [
            nn.functional.scaled_dot_product_attention(*scene[None, None].chunk(3, dim=3))[0, 0]
            for scene in patches.split(level.patches_by_scene)
        ]
        return take_rows(self.output(torch.cat(attended)), level.patch)
