"""The spatiotemporal IoU loss (CREST, Eq. 22-23)."""

import torch
from torch import Tensor, nn

from crest_plugin.checks import non_negative_number, one_of
from crest_plugin.errors import InputError
from crest_plugin.nn.few_spikes import at_least_float32
from crest_plugin.tasks.detection.density import box_density
from crest_plugin.tasks.detection.overlap import iou_and_ciou
from crest_plugin.tasks.reduction import REDUCTIONS, reduced
from crest_plugin.tensor_checks import require, require_shape


def st_iou_loss(
    pred: Tensor,
    target: Tensor,
    spike_map: Tensor,
    image_index: Tensor,
    reduction: str = "mean",
    *,
    a: float = 0.5,
    b: float = 0.5,
    detach_density: bool = False,
) -> Tensor:
    """1 − (a·(1 − |ρ_target − ρ_pred|) + b·CIoU), where ρ is the map's mean inside a box.

    ρ integrates over the fractional box, so it has a gradient. Beyond its edges the map is 0, and
    so is ρ of a box without area. The result has at least 32 bits, under autocast too.

    Args:
        pred: Boxes ``[M, 4]`` as x1, y1, x2, y2 in the map's pixels. M may be 0.
        target: The true box of each, ``[M, 4]``.
        spike_map: MESTOR's ST channel, ``[B, H, W]``.
        image_index: The map of each pair, ``[M]`` integers.
        reduction: ``"mean"``, ``"sum"`` or ``"none"``.
        a: The weight of the density term.
        b: The weight of CIoU.
        detach_density: Give the density term no gradient, as in the paper's own code.
    """
    _check_settings(reduction, a, b)
    require_shape("pred", pred, "[M, 4]", None, 4)
    require_shape("target", target, f"[{len(pred)}, 4] of pred", len(pred), 4)
    require_shape("image_index", image_index, f"[{len(pred)}], one for each box", len(pred))
    require_shape("spike_map", spike_map, "[B, H, W], such as frames[:, 0]", None, None, None)
    if 0 in spike_map.shape[1:]:
        raise InputError(f"spike_map has no pixels: its shape is {list(spike_map.shape)}")
    if len(pred) and (image_index.is_floating_point() or image_index.dtype == torch.bool):
        raise InputError(f"image_index must hold integers, not {image_index.dtype}")
    image_index = image_index.long()
    in_range = (image_index >= 0) & (image_index < len(spike_map))
    require(in_range, "image_index must be at least 0, and less than the number of maps")
    for name, boxes in {"pred": pred, "target": target}.items():
        require(boxes.isfinite(), f"{name} holds NaN or infinity; drop those boxes first")
        require(boxes[:, 2:] >= boxes[:, :2], f"{name} has inverted boxes; give x1, y1, x2, y2")
    losses, _ = st_iou_terms(pred, target, spike_map, image_index, a, b, detach_density)
    require(losses.isfinite(), "spike_map holds NaN or infinity, or a box is absurdly large")
    return reduced(losses, reduction)


def st_iou_terms(
    pred: Tensor,
    target: Tensor,
    spike_map: Tensor,
    image_index: Tensor,
    a: float,
    b: float,
    detach_density: bool,
) -> tuple[Tensor, Tensor]:
    """Each pair's loss and its plain IoU, both ``[M]``, of arguments that are known to be valid."""
    pred, target = at_least_float32(pred), at_least_float32(target)
    iou, ciou = iou_and_ciou(pred, target)
    losses = 1 - b * ciou
    if a:
        both = torch.cat([pred, target])
        both = both.detach() if detach_density else both
        predicted, true = box_density(spike_map, both, image_index.repeat(2)).view(2, len(pred))
        losses = losses - a * (1 - (true - predicted).abs().to(losses.dtype))
    return losses, iou


class STIoULoss(nn.Module):
    """``st_iou_loss`` as a module."""

    def __init__(
        self,
        reduction: str = "mean",
        *,
        a: float = 0.5,
        b: float = 0.5,
        detach_density: bool = False,
    ) -> None:
        super().__init__()
        _check_settings(reduction, a, b)
        self.reduction, self.a, self.b, self.detach_density = reduction, a, b, detach_density

    def forward(
        self, pred: Tensor, target: Tensor, spike_map: Tensor, image_index: Tensor
    ) -> Tensor:
        """The loss of boxes ``[M, 4]`` on the maps ``[B, H, W]`` that ``image_index`` picks."""
        tensors = (pred, target, spike_map, image_index)
        return st_iou_loss(
            *tensors, self.reduction, a=self.a, b=self.b, detach_density=self.detach_density
        )


def _check_settings(reduction: str, a: float, b: float) -> None:
    one_of("reduction", reduction, REDUCTIONS)
    non_negative_number("a", a)
    non_negative_number("b", b)
