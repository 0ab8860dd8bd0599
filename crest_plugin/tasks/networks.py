"""The table of networks."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from crest_plugin.backbones.backbone import Stage, scaled, start_small
from crest_plugin.backbones.convnet import convnet
from crest_plugin.backbones.cspdarknet import cspdarknet_tiny
from crest_plugin.backbones.densenet import densenet
from crest_plugin.backbones.neurons import named_neurons
from crest_plugin.backbones.shufflenet import shufflenet_v2
from crest_plugin.checks import one_of
from crest_plugin.tasks.classification.network import Classifier
from crest_plugin.tasks.detection.network import Detector
from crest_plugin.tasks.segmentation.network import Perceptron, SpSegNet

BACKBONES: dict[str, Callable[..., list[Stage]]] = {
    "convnet": convnet,
    "cspdarknet-tiny": cspdarknet_tiny,
    "densenet121-16": partial(densenet, 121, 16),
    "densenet121-32": partial(densenet, 121, 32),
    "densenet169-16": partial(densenet, 169, 16),
    "densenet169-32": partial(densenet, 169, 32),
    "shufflenetv2": shufflenet_v2,
}
SEGMENTERS: dict[str, Callable[..., nn.Module]] = {
    "ev-spsegnet": SpSegNet,
    "perceptron": Perceptron,
}
_YOLO = "yolo-"
TASK_OF = {
    **dict.fromkeys(BACKBONES, "classification"),
    **{_YOLO + name: "detection" for name in BACKBONES},
    **dict.fromkeys(SEGMENTERS, "segmentation"),
}
# The paper describes neither. These widths give its parameter counts.
_HEAD_WIDTH = 512
_NECK_WIDTH, _OTHER_NECK_WIDTH = {"cspdarknet-tiny": 128, "shufflenetv2": 56}, 64
_BACKBONE_OPTIONS = ("width", "widths", "pool")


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
    """An untrained network that takes frames ``[B, in_channels, H, W]``.

    Args:
        name: ``"convnet"``, ``"cspdarknet-tiny"``, ``"shufflenetv2"``, ``"densenet121-16"``,
            ``"densenet121-32"``, ``"densenet169-16"`` or ``"densenet169-32"`` for a classifier,
            which returns ``[B, num_classes]``. With ``"yolo-"`` before it, a ``Detector``.
            ``"ev-spsegnet"`` or ``"perceptron"`` for a ``Segmenter``, which takes events instead.
        num_classes: The number of scores.
        in_channels: The channels of the input.
        neuron: ``"fsn"``, ``"fsn-bp"``, ``"relu"``, or SpikingJelly's ``"lif"`` or ``"ilif"``.
        steps: K of the few-spikes neurons, T of the LIF network, or the most spikes of an I-LIF.
        learn_alpha: Learn each hidden FSN's α.
        frame_per_step: For LIF, cut the input's channels into T frames and show one a step.
        **options: ``widths`` for the convnet, and the multiplier ``width`` for the others;
            a ``Detector``'s or a ``Segmenter``'s arguments.
    """
    one_of("the model's name", name, TASK_OF)
    neurons = named_neurons(neuron, steps, learn_alpha, frame_per_step)
    started: Any = start_small if neurons.is_graded else lambda model: model
    if name in SEGMENTERS:
        one_of("a segmenter's num_classes", num_classes, (2,))
        one_of("a segmenter's frame_per_step", frame_per_step, (False,))
        return started(SEGMENTERS[name](neurons, neurons.input_channels(in_channels), **options))
    backbone, width = name.removeprefix(_YOLO), options.get("width", 1.0)
    shape = {key: options.pop(key) for key in _BACKBONE_OPTIONS if key in options}
    stages = BACKBONES[backbone](neurons, neurons.input_channels(in_channels), **shape)
    if TASK_OF[name] == "detection":
        options.setdefault("neck", scaled(_NECK_WIDTH.get(backbone, _OTHER_NECK_WIDTH), width))
        return started(Detector(neurons, stages, num_classes, **options))
    hidden = 0 if name == "convnet" else scaled(_HEAD_WIDTH, width)
    return Classifier(neurons, stages, num_classes, hidden, **options)
