"""A backbone with YOLOv4's neck and heads."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from crest_plugin.backbones.backbone import Backbone, Stage, conv_block, scaled
from crest_plugin.backbones.neurons import Neurons
from crest_plugin.checks import one_of, positive_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import boxes_from_corners
from crest_plugin.tasks.detection.anchors import PER_LEVEL, AnchorGrid, anchor_grid
from crest_plugin.tasks.detection.neck import PathAggregation

LEVELS = (8, 16, 32)
LEAST_CONFIDENCE = 0.001  # the tail that still counts towards mAP
_MOST_CANDIDATES, _MOST_BOXES = 1000, 100  # a frame, before and after suppression; COCO scores 100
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
        self.levels = tuple(levels)
        strides = [stride for stride in last_map if stride >= min(self.levels, default=0)]
        if not self.levels or self.levels != tuple(strides[: len(self.levels)]):
            raise InputError(f"levels must be neighbours among {list(last_map)}, not {levels}")
        self.anchors = _checked_anchors(anchors, self.levels)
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
        levels = [
            head(potentials).permute(0, 2, 3, 1).unflatten(3, (PER_LEVEL, -1)).flatten(1, 3)
            for head, potentials in zip(self.heads, maps, strict=True)
        ]
        return self.over_time(torch.cat(levels, dim=1))

    def grid(self, size: Sequence[int], device: torch.device) -> AnchorGrid:
        """The priors of frames of ``size`` (height, width)."""
        return anchor_grid(self.anchors, self.levels, size[0], size[1], device)

    @torch.no_grad()
    def boxes(
        self, potentials: Tensor, size: Sequence[int], confidence: float = LEAST_CONFIDENCE
    ) -> list[np.ndarray]:
        """Each frame's boxes in Prophesee's layout, best first, after non-maximum suppression.

        ``potentials`` is the output for frames of ``size`` (height, width), in whose pixels the
        boxes are.
        """
        from torchvision.ops import batched_nms  # slow to import

        grid, found = self.grid(size, torch.device("cpu")), []
        if potentials.shape[1] != len(grid.priors):
            raise InputError(f"these potentials are not of frames of the size {tuple(size)}")
        limits = torch.tensor([size[1], size[0]] * 2)
        for frame in potentials.float().cpu():
            index = (frame[:, 4].sigmoid() >= confidence).nonzero()[:, 0]
            scores, labels = (frame[index, 4:5].sigmoid() * frame[index, 5:].sigmoid()).max(1)
            scores, best = scores.topk(min(_MOST_CANDIDATES, int((scores >= confidence).sum())))
            corners = grid.decode(frame[index[best], :4], index[best]).clamp(min=0).minimum(limits)
            kept = batched_nms(corners, scores, labels[best], self.nms_iou)
            kept = kept[(corners[kept, 2:] > corners[kept, :2]).all(1)][:_MOST_BOXES]
            fields = {
                "class_id": labels[best][kept].numpy(),
                "class_confidence": scores[kept].numpy(),
            }
            found.append(boxes_from_corners(corners[kept].numpy(), **fields))
        return found


def _head(neurons: Neurons, channels: int, values: int) -> nn.Sequential:
    readout = nn.Conv2d(channels, PER_LEVEL * values, 1)
    assert readout.bias is not None
    nn.init.normal_(readout.weight, std=0.01)
    nn.init.zeros_(readout.bias)
    nn.init.constant_(readout.bias[4::values], math.log(_FIRST_OBJECTNESS))
    return nn.Sequential(
        conv_block(neurons.hidden(), channels, channels), neurons.hidden(), readout
    )


def _checked_anchors(
    anchors: Sequence[Sequence[float]] | None, levels: Sequence[int]
) -> tuple[tuple[float, float], ...]:
    if anchors is None:
        anchors = [
            (w * stride, h * stride) for stride in levels for w, h in ((2, 4), (3, 3), (4, 2))
        ]
    if len(anchors) != PER_LEVEL * len(levels) or any(np.shape(a) != (2,) for a in anchors):
        raise InputError(f"anchors must be {PER_LEVEL * len(levels)} pairs of width and height")
    name = "each side of anchors"
    return tuple((positive_number(name, w), positive_number(name, h)) for w, h in anchors)
