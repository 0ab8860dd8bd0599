"""The table of networks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from crest_plugin.functional.checks import one_of
from crest_plugin.models.backbone import Stage, scaled
from crest_plugin.models.classifier import Classifier
from crest_plugin.models.convnet import convnet
from crest_plugin.models.cspdarknet import cspdarknet_tiny
from crest_plugin.models.densenet import densenet
from crest_plugin.models.neurons import named_neurons
from crest_plugin.models.shufflenet import shufflenet_v2

MODELS: dict[str, Callable[..., list[Stage]]] = {
    "convnet": convnet,
    "cspdarknet-tiny": cspdarknet_tiny,
    "densenet121-16": partial(densenet, 121, 16),
    "densenet121-32": partial(densenet, 121, 32),
    "densenet169-16": partial(densenet, 169, 16),
    "densenet169-32": partial(densenet, 169, 32),
    "shufflenetv2": shufflenet_v2,
}
_HEAD_WIDTH = 512  # the paper does not describe its head; this one gives its parameter counts


def create_model(
    name: str,
    *,
    num_classes: int = 2,
    in_channels: int = 3,
    neuron: str = "fsn",
    steps: int = 5,
    learn_alpha: bool = False,
    frame_per_step: bool = False,
    **options: Any,
) -> nn.Module:
    """An untrained classifier, from frames ``[B, in_channels, H, W]`` to ``[B, num_classes]``.

    Args:
        name: ``"convnet"``, ``"cspdarknet-tiny"``, ``"shufflenetv2"``, ``"densenet121-16"``,
            ``"densenet121-32"``, ``"densenet169-16"`` or ``"densenet169-32"``.
        num_classes: The number of scores.
        in_channels: The channels of the input.
        neuron: ``"fsn"``, ``"fsn-bp"``, ``"relu"``, or SpikingJelly's ``"lif"`` or ``"ilif"``.
        steps: K of the few-spikes neurons, T of the LIF network, or the most spikes of an I-LIF.
        learn_alpha: Learn each hidden FSN's α.
        frame_per_step: For LIF, cut the input's channels into T frames and show one a step.
        **options: ``widths`` for the convnet, and the multiplier ``width`` for the others.
    """
    one_of("the model's name", name, MODELS)
    neurons = named_neurons(neuron, steps, learn_alpha, frame_per_step)
    stages = MODELS[name](neurons, neurons.input_channels(in_channels), **options)
    hidden = 0 if name == "convnet" else scaled(_HEAD_WIDTH, options.get("width", 1.0))
    return Classifier(neurons, stages, num_classes, hidden)
