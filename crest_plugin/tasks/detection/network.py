"""A backbone with YOLOv4's neck and heads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import Backbone, Stage, conv_block, scaled, start_small
from crest_plugin.backbones.neurons import Neurons
from crest_plugin.backbones.table import stages_of
from crest_plugin.checks import called, list_of, one_of, positive_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.tasks.detection.anchors import PER_LEVEL
from crest_plugin.tasks.detection.neck import PathAggregation
from crest_plugin.tasks.detection.priors import LEAST_CONFIDENCE, Priors, checked_anchors

LEVELS = (8, 16, 32)
# The paper does not describe its neck. These widths give its parameter counts.
_NECK_WIDTH, _OTHER_NECK_WIDTH = {"cspdarknet-tiny": 128, "shufflenetv2": 56}, 64
_FIRST_OBJECTNESS = 0.005


class Detector(Backbone):
    """Three anchors in each cell of each level. All is spikes up to the output potentials.

    Args:
        neurons: The kind of neuron.
        stages: The backbone.
        num_classes: The number of classes.
        neck: The neck's channels at stride 8. They double with the stride.
        levels: The strides that predict boxes, each twice the last. Add 4 for tiny targets.
        coarsest: The last stride of the backbone that is kept. Only 32 gets pyramid pooling.
        anchors: ``[width, height]`` in pixels, three for each level, finest first.
        nms_iou: A box is suppressed by a better one of its class that overlaps it by more.
    """

    task_name = "detection"

    def __init__(
        self,
        neurons: Neurons,
        stages: Sequence[Stage],
        num_classes: int,
        neck: int,
        levels: Sequence[int] = LEVELS,
        coarsest: int = 32,
        anchors: Sequence[Sequence[float]] | None = None,
        nms_iou: float = 0.5,
    ) -> None:
        one_of("coarsest", coarsest, sorted({stage.stride for stage in stages}))
        super().__init__(neurons, [stage for stage in stages if stage.stride <= coarsest])
        last_map = {stride: index for index, stride in enumerate(self.strides)}
        self.levels = tuple(
            whole_number("each of levels", s) for s in list_of("levels", levels, 16)
        )
        strides = [stride for stride in last_map if stride >= min(self.levels, default=0)]
        if not self.levels or self.levels != tuple(strides[: len(self.levels)]):
            raise InputError(f"levels must be neighbours among {list(last_map)}, not {levels}")
        self.anchors = checked_anchors(anchors, self.levels)
        self.nms_iou = positive_number("nms_iou", nms_iou)
        self._taps = [last_map[stride] for stride in strides]

        widths = [scaled(whole_number("neck", neck, high=2048), stride / 8) for stride in strides]
        channels = [self.channels[tap] for tap in self._taps]
        self.neck = PathAggregation(neurons, channels, widths, len(self.levels), coarsest == 32)
        values = 5 + whole_number("num_classes", num_classes)
        self.heads = nn.ModuleList(_head(neurons, w, values) for w in widths[: len(self.levels)])

    def forward(self, frames: Tensor) -> Tensor:
        """Potentials ``[B, N, 5 + classes]`` of frames ``[B, C, H, W]`` of any size.

        Each of the N priors has four for its box, one for objectness and one a class.
        """
        features = self.features(frames)
        maps = self.neck([features[tap] for tap in self._taps])
        levels = [by_prior(head(level)) for head, level in zip(self.heads, maps, strict=True)]
        return self.over_time(torch.cat(levels, dim=1))

    @property
    def priors(self) -> Priors:
        """What decodes the output."""
        return Priors(self.anchors, self.levels, self.nms_iou)

    @property
    def live_arguments(self) -> dict[str, Any]:
        """Those that can be changed on a trained detector, and that its file must then hold."""
        return {"anchors": [list(anchor) for anchor in self.anchors], "nms_iou": self.nms_iou}

    def boxes(
        self, potentials: Tensor, size: Sequence[int], confidence: float = LEAST_CONFIDENCE
    ) -> list[np.ndarray]:
        """Each frame's boxes in Prophesee's layout, for frames of ``size`` (height, width)."""
        return self.priors.boxes(potentials, size, confidence)


def detector(
    backbone: str, neurons: Neurons, num_classes: int, in_channels: int, **options: Any
) -> Detector:
    """The detector on a backbone, by its name."""
    stages, own = stages_of(backbone, neurons, in_channels, options)
    usual = _NECK_WIDTH.get(backbone, _OTHER_NECK_WIDTH)
    own.setdefault("neck", scaled(usual, options.get("width", 1.0)))
    if stages[-1].stride < LEVELS[-1]:  # as the usual convnet's is
        own.setdefault("coarsest", stages[-1].stride)
    own.setdefault("levels", _usual_levels(own.get("coarsest", LEVELS[-1])))
    network = called(Detector, "a detector's settings", neurons, stages, num_classes, **own)
    return start_small(network) if neurons.is_graded else network


def _usual_levels(coarsest: int) -> tuple[int, ...]:
    """The strides that predict boxes, on a backbone that ends at ``coarsest``."""
    levels = tuple(stride for stride in LEVELS if stride <= whole_number("coarsest", coarsest))
    return levels or (coarsest,)


def by_prior(potentials: Tensor) -> Tensor:
    """A head's ``[B, 3·(5 + classes), H, W]`` as ``[B, H·W·3, 5 + classes]``."""
    return potentials.permute(0, 2, 3, 1).unflatten(3, (PER_LEVEL, -1)).flatten(1, 3)


def _head(neurons: Neurons, channels: int, values: int) -> nn.Sequential:
    readout = nn.Conv2d(channels, PER_LEVEL * values, 1)
    assert readout.bias is not None
    if not readout.weight.is_meta:  # where it would cost a second of imports
        nn.init.normal_(readout.weight, std=0.01)
    nn.init.zeros_(readout.bias)
    nn.init.constant_(readout.bias[4::values], math.log(_FIRST_OBJECTNESS))
    return nn.Sequential(
        conv_block(neurons.hidden(), channels, channels), neurons.hidden(), readout
    )
