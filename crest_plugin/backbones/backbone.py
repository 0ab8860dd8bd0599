"""What the networks share: a stem and stages that take their neuron as an argument.

Layers run as neuron → convolution → BatchNorm, and add, pool and concatenate potentials. So with
few-spikes neurons every convolution is fed spikes.
"""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn

from crest_plugin.backbones.neurons import Neurons, UnrolledFSN, UnrolledLIF, for_channels
from crest_plugin.checks import positive_number
from crest_plugin.errors import InputError
from crest_plugin.tensor_checks import require_shape

Module = TypeVar("Module", bound=nn.Module)

_WIDEST = 16  # times the usual width, which is already about a billion parameters


@dataclass(frozen=True)
class Stage:
    """Layers from potentials to potentials, and the output's channels and stride."""

    layers: nn.Module
    channels: int
    stride: int  # input pixels to one of the output


class Backbone(nn.Module):
    """A stem, then stages. ``channels`` and ``strides`` describe each feature map, stem first."""

    reads_sequences = False  # as in a pickle of version 0.1

    def __init__(self, neurons: Neurons, stages: Sequence[Stage]) -> None:
        super().__init__()
        self.time_steps, self.frame_per_step = neurons.time_steps, neurons.frame_per_step
        self.reads_sequences = neurons.reads_sequences
        self.channels = [stage.channels for stage in stages]
        self.strides = [stage.stride for stage in stages]
        self.stem = stages[0].layers
        self.blocks = nn.Sequential(*(stage.layers for stage in stages[1:]))

    @property
    def in_channels(self) -> int:
        """The channels of a frame."""
        first = next(layer for layer in self.stem.modules() if isinstance(layer, nn.Conv2d))
        return first.in_channels * (self.time_steps if self.frame_per_step else 1)

    def features(self, frames: Tensor) -> list[Tensor]:
        """Potentials ``[T·B, channels, ⌈H / stride⌉, ⌈W / stride⌉]`` of frames ``[B, C, H, W]``.

        A network with a decay takes sequences ``[B, T, C, H, W]`` instead, of any length.
        """
        if self.reads_sequences:
            maps = [self.stem(self._steps_along_batch(frames))]
        elif self.frame_per_step:
            steps = frames.chunk(self.time_steps, dim=1)
            maps = [self.stem(torch.cat(steps))]
        else:
            currents = self.stem(frames)  # the same at every time step, so computed once
            maps = [torch.cat([currents] * self.time_steps) if self.time_steps > 1 else currents]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        return maps

    def over_time(self, outputs: Tensor) -> Tensor:
        """The mean ``[B, ...]`` of ``[T·B, ...]``."""
        steps = self.time_steps
        if steps == 1:
            return outputs
        return outputs.unflatten(0, (steps, outputs.shape[0] // steps)).mean(0)

    def _steps_along_batch(self, sequences: Tensor) -> Tensor:
        """``[T·B, C, H, W]``, channels last. Each neuron is told T."""
        require_shape("with a decay, the input", sequences, "[B, T, C, H, W]", *[None] * 5)
        for module in self.modules():
            if isinstance(module, Backbone | UnrolledFSN | UnrolledLIF):
                module.time_steps = sequences.shape[1]
        return sequences.permute(1, 0, 3, 4, 2).contiguous().flatten(0, 1).permute(0, 3, 1, 2)


def conv_block(
    neuron: nn.Module, before: int, after: int, size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    """Neuron → convolution of ``size`` × ``size`` → BatchNorm."""
    conv = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    neuron = for_channels(neuron, before)
    return nn.Sequential(OrderedDict(neuron=neuron, conv=conv, norm=nn.BatchNorm2d(after)))


def start_small(module: Module, spread: float = 0.3, mean: float = 0.2) -> Module:
    """Start untouched BatchNorms mostly inside the neuron's linear range, which learns faster."""
    for norm in module.modules():
        if (
            isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d)
            and not norm.weight.is_meta
            and (norm.weight == 1).all()
        ):
            nn.init.constant_(norm.weight, spread)
            nn.init.constant_(norm.bias, mean)
    return module


def scaled(channels: int, width: float) -> int:
    """``channels`` times the width multiplier, as a multiple of four."""
    if positive_number("width", width) > _WIDEST:
        raise InputError(f"width multiplies the channels, by {_WIDEST} at most, not by {width}")
    return 4 * max(1, round(channels * width / 4))
