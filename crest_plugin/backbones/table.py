"""The table of backbones."""

from collections.abc import Callable
from functools import partial
from typing import Any

from crest_plugin.backbones.backbone import Stage
from crest_plugin.backbones.convnet import convnet
from crest_plugin.backbones.cspdarknet import cspdarknet_tiny
from crest_plugin.backbones.densenet import densenet
from crest_plugin.backbones.neurons import Neurons
from crest_plugin.backbones.shufflenet import shufflenet_v2
from crest_plugin.checks import called

BACKBONES: dict[str, Callable[..., list[Stage]]] = {
    "convnet": convnet,
    "cspdarknet-tiny": cspdarknet_tiny,
    "densenet121-16": partial(densenet, 121, 16),
    "densenet121-32": partial(densenet, 121, 32),
    "densenet169-16": partial(densenet, 169, 16),
    "densenet169-32": partial(densenet, 169, 32),
    "shufflenetv2": shufflenet_v2,
}
_OPTIONS = ("width", "widths", "pool")


def stages_of(
    name: str, neurons: Neurons, in_channels: int, options: dict[str, Any]
) -> tuple[list[Stage], dict[str, Any]]:
    """The backbone's stages, and those of ``options`` that are for what follows it."""
    own = {key: options[key] for key in options if key in _OPTIONS}
    channels = neurons.input_channels(in_channels)
    stages = called(BACKBONES[name], f"the settings of {name}", neurons, channels, **own)
    return stages, {key: options[key] for key in options if key not in _OPTIONS}
