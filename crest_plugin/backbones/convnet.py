"""A plain stack of 3×3 convolutions."""

from collections.abc import Sequence

from torch import nn

from crest_plugin.backbones.backbone import Stage, conv_block
from crest_plugin.backbones.neurons import Neurons
from crest_plugin.checks import list_of, one_of, whole_number
from crest_plugin.errors import InputError

_MOST_BLOCKS = 200


def convnet(
    neurons: Neurons,
    in_channels: int,
    widths: Sequence[int] = (16, 32, 32, 64, 64, 128, 128),
    pool: bool = False,
) -> list[Stage]:
    """One convolution for each of ``widths``. The first, and each that widens, has stride 2.

    With ``pool``, those that widen follow a max-pooling instead, at the same number of synapses.
    """
    one_of("pool", pool, (True, False))
    widths = [
        whole_number("each of widths", width) for width in list_of("widths", widths, _MOST_BLOCKS)
    ]
    if not widths:
        raise InputError("widths must list at least one block's channels")
    stages = [Stage(conv_block(neurons.encoder(), in_channels, widths[0], 3, 2), widths[0], 2)]
    for width in widths[1:]:
        last = stages[-1]
        stride = 2 if width > last.channels else 1
        block = conv_block(neurons.hidden(), last.channels, width, 3, 1 if pool else stride)
        if pool and stride > 1:
            block = nn.Sequential(nn.MaxPool2d(stride, ceil_mode=True), block)
        stages.append(Stage(block, width, last.stride * stride))
    return stages
