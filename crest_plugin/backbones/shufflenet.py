"""ShuffleNetV2 (Ma et al., ECCV 2018)."""

import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import Stage, conv_block, scaled, start_small
from crest_plugin.backbones.neurons import Neurons, for_channels

# Some fifty neurons in a row, with no residual path, multiply the gradient hundreds of times when
# each starts half off. So potentials start small, and mostly inside the neuron's linear range.
_FIRST_SPREAD, _FIRST_MEAN, _FIRST_DEPTHWISE_MEAN = 0.25, 0.25, 0.5


def shufflenet_v2(neurons: Neurons, in_channels: int, width: float = 1.0) -> list[Stage]:
    """A stem of stride 4, and three stages of 116 to 464 channels."""
    channels = scaled(24, width)
    stem = _block(neurons.encoder(), in_channels, channels, 3, stride=2)
    stem.add_module("pool", nn.MaxPool2d(3, 2, padding=1))
    stages = [Stage(stem, channels, 4)]
    for usual, count in ((116, 4), (232, 8), (464, 4)):
        last, channels = stages[-1], scaled(usual, width)
        units = [ShuffleUnit(neurons, channels) for _ in range(count - 1)]
        layers = nn.Sequential(ShrinkingUnit(neurons, last.channels, channels), *units)
        stages.append(Stage(layers, channels, 2 * last.stride))
    return stages


class ShuffleUnit(nn.Module):
    """Half the channels are transformed, and half are kept."""

    def __init__(self, neurons: Neurons, channels: int) -> None:
        super().__init__()
        half = channels // 2
        self.branch = nn.Sequential(
            _block(neurons.hidden(), half, half),
            *_separable(neurons, neurons.hidden(), half, half, stride=1),
        )

    def forward(self, potentials: Tensor) -> Tensor:
        kept, changed = potentials.chunk(2, dim=1)
        return _interleaved(kept, self.branch(changed))


class ShrinkingUnit(nn.Module):
    """Two branches of stride 2, which read the same spikes."""

    def __init__(self, neurons: Neurons, before: int, after: int) -> None:
        super().__init__()
        half = after // 2
        self.neuron = for_channels(neurons.hidden(), before)
        self.short = _separable(neurons, nn.Identity(), before, half, stride=2)
        self.long = nn.Sequential(
            _block(nn.Identity(), before, half),
            *_separable(neurons, neurons.hidden(), half, half, stride=2),
        )

    def forward(self, potentials: Tensor) -> Tensor:
        spikes = self.neuron(potentials)
        return _interleaved(self.short(spikes), self.long(spikes))


def _block(
    neuron: nn.Module, before: int, after: int, size: int = 1, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    block = conv_block(neuron, before, after, size, stride, groups)
    return start_small(block, _FIRST_SPREAD, _FIRST_DEPTHWISE_MEAN if groups > 1 else _FIRST_MEAN)


def _separable(
    neurons: Neurons, first_neuron: nn.Module, before: int, after: int, stride: int
) -> nn.Sequential:
    # The original has no activation between the two. Here the second must be fed spikes too.
    return nn.Sequential(
        _block(first_neuron, before, before, 3, stride, groups=before),
        _block(neurons.hidden(), before, after),
    )


def _interleaved(first: Tensor, second: Tensor) -> Tensor:
    """The channel shuffle, in one copy that keeps a channels-last layout."""
    channel = 3 if second.stride(1) == 1 else 1
    pairs = torch.stack([first.movedim(1, channel), second.movedim(1, channel)], channel + 1)
    return pairs.flatten(channel, channel + 1).movedim(channel, 1)
