"""The detector's loss (CREST, Eq. 21): boxes by ST-IoU, objectness and classes by cross-entropy."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from crest_plugin.nn.few_spikes import at_least_float32
from crest_plugin.tasks.detection.anchors import AnchorGrid
from crest_plugin.tasks.detection.st_iou import STIoULoss, st_iou_terms

_BOX_WEIGHT = 5.0


def yolo_loss(
    potentials: Tensor, grid: AnchorGrid, targets: Tensor, spike_map: Tensor, box_loss: STIoULoss
) -> Tensor:
    """The loss for each prior that learns a box.

    Args:
        potentials: A detector's output, ``[B, N, 5 + classes]``.
        grid: Its N priors.
        targets: ``[M, 6]`` as image, class, x1, y1, x2, y2.
        spike_map: ``[B, H, W]``, for the density term.
        box_loss: The settings of ST-IoU.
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
    return (matched + objectness) / learns.sum().clamp(min=len(spike_map))
