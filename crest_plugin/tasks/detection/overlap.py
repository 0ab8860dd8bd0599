"""IoU and complete IoU (Zheng et al., 2021) of pairs of boxes.

torchvision's loss is NaN for a box without area, and its masks make a GPU wait for the host.
"""

import math

import torch
from torch import Tensor

_EPSILON = 1e-7
_LEAST_SIDE = 1e-3  # px, for the aspect ratio alone


def iou_and_ciou(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Both ``[M]``, of boxes ``[M, 4]`` as x1, y1, x2, y2."""
    (low, high), (other_low, other_high) = (b.T.contiguous().chunk(2) for b in (first, second))
    size, other_size = high - low, other_high - other_low
    shared = _area((high.minimum(other_high) - low.maximum(other_low)).clamp(min=0))
    iou = shared / (_area(size) + _area(other_size) - shared + _EPSILON)
    diagonal = (high.maximum(other_high) - low.minimum(other_low)).square().sum(0) + _EPSILON
    distance = (low + high - other_low - other_high).square().sum(0) / 4
    shape = (_angle(size) - _angle(other_size)).square() * (4 / math.pi**2)
    trade_off = (shape / (1 - iou + shape + _EPSILON)).detach()
    return iou, iou - distance / diagonal - trade_off * shape


def _area(size: Tensor) -> Tensor:
    width, height = size
    return width * height


def _angle(size: Tensor) -> Tensor:
    return torch.atan2(*size.clamp(min=_LEAST_SIDE))
