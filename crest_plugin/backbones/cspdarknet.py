"""CSPDarknet-tiny (Bochkovskiy, Wang and Liao, 2020)."""

import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import Stage, conv_block, scaled
from crest_plugin.backbones.neurons import Neurons


def cspdarknet_tiny(neurons: Neurons, in_channels: int, width: float = 1.0) -> list[Stage]:
    """A 16-channel stem, and five stages of 32 to 512 channels with stride 2 and one CSP block."""
    stem = scaled(16, width)
    stages = [Stage(conv_block(neurons.encoder(), in_channels, stem, 3), stem, 1)]
    for usual in (32, 64, 128, 256, 512):
        last, channels = stages[-1], scaled(usual, width)
        down = conv_block(neurons.hidden(), last.channels, channels, 3, stride=2)
        layers = nn.Sequential(down, CSPBlock(neurons, channels))
        stages.append(Stage(layers, channels, 2 * last.stride))
    return stages


class CSPBlock(nn.Module):
    """Half the channels pass through a residual bottleneck, and half go around it.

    ``before`` is the number of input channels, if it differs.
    """

    def __init__(self, neurons: Neurons, channels: int, before: int | None = None) -> None:
        super().__init__()
        half = channels // 2
        self.split = conv_block(neurons.hidden(), before or channels, channels)
        self.bottleneck = nn.Sequential(
            conv_block(neurons.hidden(), half, half), conv_block(neurons.hidden(), half, half, 3)
        )
        self.merge = conv_block(neurons.hidden(), channels, channels)

    def forward(self, potentials: Tensor) -> Tensor:
        around, through = self.split(potentials).chunk(2, dim=1)
        return self.merge(torch.cat([around, through + self.bottleneck(through)], dim=1))
