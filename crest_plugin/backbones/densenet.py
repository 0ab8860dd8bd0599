"""DenseNet (Huang et al., CVPR 2017)."""

import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import Stage, conv_block, scaled
from crest_plugin.backbones.neurons import Neurons, for_channels

_LAYERS = {121: (6, 12, 24, 16), 169: (6, 12, 32, 32)}


def densenet(
    depth: int, growth: int, neurons: Neurons, in_channels: int, width: float = 1.0
) -> list[Stage]:
    """A stem of stride 4 and four dense blocks, whose layers each add ``growth`` channels."""
    growth = scaled(growth, width)
    channels = 2 * growth
    stem = conv_block(neurons.encoder(), in_channels, channels, 7, stride=2)
    stem.add_module("pool", nn.MaxPool2d(3, 2, padding=1))
    stages = [Stage(stem, channels, 4)]
    for index, count in enumerate(_LAYERS[depth]):
        layers = nn.Sequential()
        if index:
            layers.append(conv_block(neurons.hidden(), channels, channels // 2))
            layers.append(nn.AvgPool2d(2, ceil_mode=True))
            channels //= 2
        layers.append(DenseBlock(neurons, channels, growth, count))
        channels += count * growth
        stages.append(Stage(layers, channels, 4 * 2**index))
    return stages


class DenseBlock(nn.Module):
    """Each layer reads all earlier features. A feature fires once, and its spikes are shared."""

    def __init__(self, neurons: Neurons, channels: int, growth: int, count: int) -> None:
        super().__init__()
        self.neurons = nn.ModuleList(
            for_channels(neurons.hidden(), growth if index else channels) for index in range(count)
        )
        self.layers = nn.ModuleList(
            nn.Sequential(
                conv_block(nn.Identity(), channels + index * growth, 4 * growth),
                conv_block(neurons.hidden(), 4 * growth, growth, 3),
            )
            for index in range(count)
        )

    def forward(self, potentials: Tensor) -> Tensor:
        features, spikes = [potentials], None
        for neuron, layer in zip(self.neurons, self.layers, strict=True):
            fired = neuron(features[-1])
            spikes = fired if spikes is None else torch.cat([spikes, fired], dim=1)
            features.append(layer(spikes))
        return torch.cat(features, dim=1)
