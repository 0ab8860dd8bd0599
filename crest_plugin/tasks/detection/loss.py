"""The detector's loss (CREST, Eq. 21): boxes by ST-IoU, objectness and classes by cross-entropy."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from crest_plugin.checks import called
from crest_plugin.nn.few_spikes import at_least_float32
from crest_plugin.tasks.detection.anchors import AnchorGrid
from crest_plugin.tasks.detection.network import by_prior
from crest_plugin.tasks.detection.priors import priors_of
from crest_plugin.tasks.detection.st_iou import STIoULoss, st_iou_terms
from crest_plugin.tensor_checks import require, require_shape

_BOX_WEIGHT = 5.0


class DetectionLoss(nn.Module):
    """A detector's whole loss: boxes by ST-IoU, objectness and classes by cross-entropy.

    Args:
        detector: From ``create_model``, ``fit`` or ``load``. Only its anchors are read.
        **st_iou: ``a``, ``b`` and ``detach_density``, as for ``st_iou_loss``. For frames whose
            first channel is not MESTOR's ST, pass ``a=0, b=1``, which is CIoU.

    Example:
        >>> criterion = crest.DetectionLoss(detector)
        >>> targets = torch.tensor([[0, 1, 10.0, 20.0, 50.0, 60.0]])  # image, class, corners
        >>> criterion(detector(frames), targets, frames).backward()
    """

    def __init__(self, detector: nn.Module, **st_iou: Any) -> None:
        super().__init__()
        self.priors = priors_of(detector)
        self.box_loss = called(STIoULoss, "the settings of the loss", "none", **st_iou)
        # fit averages the count over processes.
        self.shared_count: Callable[[Tensor], Tensor] = torch.clone

    def forward(self, potentials: Tensor, targets: Tensor, frames: Tensor) -> Tensor:
        """The loss of the detector's output for ``frames`` ``[B, C, H, W]``.

        ``targets`` is ``[M, 6]`` as image, class, x1, y1, x2, y2 in the frames' pixels. M may be 0.
        """
        potentials = by_prior(potentials) if potentials.ndim == 4 else potentials
        grid = self.priors.grid(frames.shape[-2:], frames.device)
        shape = (len(frames), len(grid.priors), None)
        require_shape("potentials", potentials, "of the detector's output for these frames", *shape)
        require_shape("targets", targets, "[M, 6]: image, class, x1, y1, x2, y2", None, 6)
        targets = targets.float()
        images, classes = targets[:, 0], targets[:, 1]
        is_known = (images >= 0) & (images < len(frames)) & (classes >= 0)
        require(
            is_known & (classes < potentials.shape[2] - 5),
            "targets name an image or a class that is not there; give image, class, x1, y1, x2, y2",
        )
        require(
            targets[:, 4:] >= targets[:, 2:4], "targets has inverted boxes; give x1, y1, x2, y2"
        )
        spike_map = frames.flatten(1, -3)[:, 0]
        return _yolo_loss(potentials, grid, targets, spike_map, self.box_loss, self.shared_count)


def _yolo_loss(
    potentials: Tensor,
    grid: AnchorGrid,
    targets: Tensor,
    spike_map: Tensor,
    box_loss: STIoULoss,
    count: Callable[[Tensor], Tensor],
) -> Tensor:
    """The loss for each prior that learns a box.

    Args:
        potentials: A detector's output, ``[B, N, 5 + classes]``.
        grid: Its N priors.
        targets: ``[M, 6]`` as image, class, x1, y1, x2, y2.
        spike_map: ``[B, H, W]``, for the density term.
        box_loss: The settings of ST-IoU.
        count: From the number of priors that learn to the number to divide by.
    """
    index, learns = grid.assign(targets[:, 2:])
    targets = targets.repeat_interleave(index.shape[1], dim=0)
    index, learns = index.flatten(), learns.flatten()
    if index.is_cpu:  # where dropping the other candidates costs no wait
        targets, index, learns = targets[learns], index[learns], learns[learns]
    image, label = targets[:, :2].long().T
    rows = image * potentials.shape[1] + index
    potentials = at_least_float32(potentials).flatten(0, 1)
    chosen = potentials.index_select(0, rows)

    settings = (box_loss.a, box_loss.b, box_loss.detach_density)
    boxes = grid.decode(chosen[:, :4], index)
    regression, iou = st_iou_terms(boxes, targets[:, 2:], spike_map, image, *settings)
    is_label = torch.zeros_like(chosen[:, 5:]).scatter_(1, label[:, None], 1.0)
    classes = cross_entropy(chosen[:, 5:], is_label, reduction="none").sum(1)
    # Objectness learns how well its box fits, so that the best box outranks its neighbours.
    quality = potentials.new_zeros(len(potentials))
    quality.scatter_reduce_(0, rows, iou.detach() * learns, "amax")
    objectness = cross_entropy(potentials[:, 4], quality, reduction="sum")
    matched = ((_BOX_WEIGHT * regression + classes) * learns).sum()
    return (matched + objectness) / count(learns.sum().float()).clamp(min=len(spike_map))
