"""A small convolutional classifier."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from crest_plugin.functional.checks import whole_number
from crest_plugin.models.neurons import Neurons


class ConvNet(nn.Module):
    """Blocks of neuron → 3×3 convolution → BatchNorm, then a linear readout averaged over space.

    With few-spikes neurons every convolution is fed spikes, the first and the readout included.

    Args:
        neurons: The kind of neuron.
        num_classes: The number of scores.
        widths: Each block's channels. The first block, and each that widens, has stride 2.
        in_channels: The channels of the input.
    """

    def __init__(
        self,
        neurons: Neurons,
        num_classes: int = 2,
        widths: Sequence[int] = (16, 32, 32, 64, 64, 128, 128),
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        widths = [whole_number("each of widths", width) for width in widths]
        if not widths:
            raise ValueError("widths must list at least one block's channels")
        self.time_steps = neurons.time_steps
        self.stem = _block(neurons.encoder(), in_channels, widths[0], stride=2)
        self.blocks = nn.Sequential(
            *(
                _block(neurons.hidden(), before, after, stride=2 if after > before else 1)
                for before, after in pairwise(widths)
            )
        )
        self.head = nn.Sequential()
        self.head.add_module("neuron", neurons.hidden())
        self.head.add_module("conv", nn.Conv2d(widths[-1], num_classes, 1))

    def forward(self, frames: Tensor) -> Tensor:
        """Scores ``[B, num_classes]`` of frames ``[B, in_channels, H, W]``."""
        currents = self.stem(frames)  # the same at every time step, so computed once
        if self.time_steps > 1:
            currents = torch.cat([currents] * self.time_steps)
        scores = self.head(self.blocks(currents))
        return scores.unflatten(0, (self.time_steps, len(frames))).mean((0, 3, 4))


def _block(neuron: nn.Module, before: int, after: int, stride: int) -> nn.Sequential:
    block = nn.Sequential()
    block.add_module("neuron", neuron)
    block.add_module("conv", nn.Conv2d(before, after, 3, stride, padding=1, bias=False))
    block.add_module("norm", nn.BatchNorm2d(after))
    return block
