"""A backbone with a readout of class scores."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from crest_plugin.backbones.backbone import Backbone, Stage, conv_block, scaled
from crest_plugin.backbones.neurons import Neurons, for_channels
from crest_plugin.backbones.table import stages_of
from crest_plugin.checks import called, whole_number

_HEAD_WIDTH = 512  # the paper does not describe its head; this gives its parameter counts


class Classifier(Backbone):
    """Reads scores off the last feature map, and averages them over space and time.

    ``hidden`` is the width of a 1×1 layer before the readout, or 0 for none.
    """

    def __init__(
        self, neurons: Neurons, stages: Sequence[Stage], num_classes: int, hidden: int
    ) -> None:
        super().__init__(neurons, stages)
        channels = self.channels[-1]
        self.head = nn.Sequential()
        if hidden:
            self.head.add_module("hidden", conv_block(neurons.hidden(), channels, hidden))
        self.head.add_module("neuron", for_channels(neurons.hidden(), hidden or channels))
        readout = nn.Conv2d(hidden or channels, whole_number("num_classes", num_classes), 1)
        self.head.add_module("conv", readout)

    def forward(self, frames: Tensor) -> Tensor:
        """Scores ``[B, num_classes]`` of frames ``[B, in_channels, H, W]``, or of sequences."""
        return self.over_time(self.head(self.features(frames)[-1]).mean((2, 3)))


def classifier(
    backbone: str, neurons: Neurons, num_classes: int, in_channels: int, **options: Any
) -> Classifier:
    """The classifier on a backbone, by its name."""
    stages, others = stages_of(backbone, neurons, in_channels, options)
    hidden = 0 if backbone == "convnet" else scaled(_HEAD_WIDTH, options.get("width", 1.0))
    arguments = (neurons, stages, num_classes, hidden)
    return called(Classifier, f"the settings of {backbone}", *arguments, **others)
