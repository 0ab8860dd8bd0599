"""YOLOv4's neck: spatial pyramid pooling, then paths down and up the levels (PAN)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import conv_block
from crest_plugin.backbones.cspdarknet import CSPBlock
from crest_plugin.backbones.neurons import Neurons


class PathAggregation(nn.Module):
    """From maps of ``channels``, finest first, to the first ``outputs`` of them at ``widths``."""

    def __init__(
        self,
        neurons: Neurons,
        channels: Sequence[int],
        widths: Sequence[int],
        outputs: int,
        pyramid: bool,
    ) -> None:
        super().__init__()
        self.top = (PyramidPooling if pyramid else CSPBlock)(neurons, widths[-1], channels[-1])
        self.narrow, self.down = nn.ModuleList(), nn.ModuleList()
        self.shrink, self.up = nn.ModuleList(), nn.ModuleList()
        for level, (fine, coarse) in enumerate(pairwise(widths)):
            self.narrow.append(conv_block(neurons.hidden(), coarse, fine))
            self.down.append(CSPBlock(neurons, fine, fine + channels[level]))
            if level + 1 < outputs:
                self.shrink.append(conv_block(neurons.hidden(), fine, fine, 3, stride=2))
                self.up.append(CSPBlock(neurons, coarse, 2 * fine))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        potentials, narrowed = self.top(maps[-1]), {}
        for level in reversed(range(len(self.down))):
            narrowed[level] = self.narrow[level](potentials)
            height, width = maps[level].shape[2:]
            # A side that was odd was rounded up, so the last row or column is one too many.
            enlarged = nn.functional.interpolate(narrowed[level], scale_factor=2.0)
            joined = torch.cat([enlarged[:, :, :height, :width], maps[level]], dim=1)
            potentials = self.down[level](joined)
        outputs = [potentials]
        for level, (shrink, block) in enumerate(zip(self.shrink, self.up, strict=True)):
            outputs.append(block(torch.cat([shrink(outputs[-1]), narrowed[level]], dim=1)))
        return outputs


class PyramidPooling(nn.Module):
    """SPP-CSP: half the channels are max-pooled over 5, 9 and 13 cells, and half go around."""

    def __init__(self, neurons: Neurons, channels: int, before: int) -> None:
        super().__init__()
        half = channels // 2
        self.split = conv_block(neurons.hidden(), before, channels)
        self.pool = nn.MaxPool2d(5, 1, padding=2)  # twice is 9, and three times 13
        self.mix = nn.Sequential(
            conv_block(neurons.hidden(), 4 * half, half),
            conv_block(neurons.hidden(), half, half, 3),
        )
        self.merge = conv_block(neurons.hidden(), channels, channels)

    def forward(self, potentials: Tensor) -> Tensor:
        around, *pooled = self.split(potentials).chunk(2, dim=1)
        for _ in range(3):
            pooled.append(self.pool(pooled[-1]))
        return self.merge(torch.cat([around, self.mix(torch.cat(pooled, dim=1))], dim=1))
