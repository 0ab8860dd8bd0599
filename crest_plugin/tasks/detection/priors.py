"""From a detector's potentials to boxes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from crest_plugin.checks import list_of, positive_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import boxes_from_corners
from crest_plugin.tasks.detection.anchors import PER_LEVEL, AnchorGrid, Anchors, anchor_grid

LEAST_CONFIDENCE = 0.001  # the tail that still counts towards mAP
_MOST_CANDIDATES, _MOST_BOXES = 1000, 100  # a frame, before and after suppression; COCO scores 100


@dataclass(frozen=True)
class Priors:
    """Three ``anchors`` at each stride in ``levels``, and the overlap that suppresses a box."""

    anchors: Anchors
    levels: tuple[int, ...]
    nms_iou: float = 0.5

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


def checked_anchors(anchors: Sequence[Sequence[float]] | None, levels: Sequence[int]) -> Anchors:
    """The anchors as tuples, or by default three shapes of about three strides."""
    if anchors is None:
        anchors = [
            (w * stride, h * stride) for stride in levels for w, h in ((2, 4), (3, 3), (4, 2))
        ]
    anchors = list_of("anchors", anchors, 100)
    if len(anchors) != PER_LEVEL * len(levels) or any(np.shape(a) != (2,) for a in anchors):
        raise InputError(f"anchors must be {PER_LEVEL * len(levels)} pairs of width and height")
    name = "each side of anchors"
    return tuple((positive_number(name, w), positive_number(name, h)) for w, h in anchors)


def priors_of(detector: nn.Module) -> Priors:
    """Our detector's own, or those that ``fit`` chose for a user's network."""
    if isinstance(priors := getattr(detector, "priors", None), Priors):
        return priors
    saved = getattr(detector, "prediction", {})
    if "anchors" not in saved:
        raise InputError(
            "this network has no anchors; take a detector from create_model, fit or load"
        )
    levels = (whole_number("stride", saved.get("stride")),)
    return Priors(checked_anchors(saved["anchors"], levels), levels)
