"""The spatiotemporal correlation loss (Chen et al., ICCV 2025)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, pad, softplus

from crest_plugin.checks import non_negative_number, one_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn.few_spikes import at_least_float32
from crest_plugin.tasks.reduction import REDUCTIONS, reduced
from crest_plugin.tasks.segmentation.sparse.sites import Sites, neighbourhood_sums, run_numbers
from crest_plugin.tensor_checks import require, require_shape

_WIDEST, _LONGEST = 31, 10_001  # pixels and milliseconds


def stc_loss(
    logits: Tensor,
    labels: Tensor,
    coords: Tensor | Sites,
    k: int = 3,
    tau: int = 5,
    reduction: str = "mean",
    *,
    gamma: float = 1.0,
    subtract_mean: bool = True,
) -> Tensor:
    """−wᵞ·log p for a target event, and −(1 − w)ᵞ·log(1 − p) for background.

    A voxel's p is the mean of its events'. c sums p over the occupied voxels in a k × k × τ
    neighbourhood, and w = sigmoid(c − its mean over the recording's voxels), without gradient. The
    result has at least 32 bits, under autocast too.

    Args:
        logits: ``[N]``, one for each event. N may be 0.
        labels: ``[N]``, 1 for a target and 0 for background.
        coords: ``[N, 4]`` as recording, x, y, millisecond, in any order of rows; or their
            ``Sites``, if a network has sorted them already.
        k: The neighbourhood's side in pixels, odd and at most 31.
        tau: Its length in milliseconds, odd.
        reduction: ``"mean"``, ``"sum"`` or ``"none"``.
        gamma: γ. The paper is reported to use 2.
        subtract_mean: ``False`` gives w = sigmoid(c), as the paper prints it.
    """
    _check_settings(k, tau, reduction, gamma)
    require_shape("logits", logits, "[N]", None)
    logits, is_target = _checked(logits, labels)
    sites = _sites(coords, len(logits), max(k, tau) // 2)
    voxel = run_numbers(sites.keys)
    share = 1 / _group_totals(torch.ones_like(voxel, dtype=torch.float64), voxel)  # of its voxel
    p = logits.detach().sigmoid().index_select(0, sites.order)
    support = neighbourhood_sums(sites, p * share, k, tau)
    if subtract_mean:
        recording = run_numbers(sites.coords[:, 0].index_select(0, sites.order))
        support -= _group_totals(support * share, recording) / _group_totals(share, recording)
    support = torch.empty_like(logits).scatter_(0, sites.order, support.to(logits.dtype))
    return reduced(_weighted(logits, is_target, support, gamma), reduction)


def dense_stc_loss(
    logits: Tensor,
    labels: Tensor,
    counts: Tensor,
    k: int = 3,
    tau: int = 5,
    reduction: str = "mean",
    *,
    gamma: float = 1.0,
    subtract_mean: bool = True,
) -> Tensor:
    """``stc_loss`` for a segmenter whose output is ``[T, N, H, W]``. τ is in its time steps.

    ``labels`` and ``counts`` have that shape too. ``counts`` holds each voxel's number of events,
    or whether it has any. A voxel's loss counts once an event, and ``"mean"`` is over events.
    """
    _check_settings(k, tau, reduction, gamma)
    require_shape("logits", logits, "[T, N, H, W]", None, None, None, None)
    require_shape("counts", counts, f"{list(logits.shape)} of logits", *logits.shape)
    require(counts >= 0, "counts must be numbers of events, not signed polarities")
    logits, is_target = _checked(logits, labels)
    occupied = counts > 0
    support = logits.detach().sigmoid() * occupied
    if support.numel():
        padded = pad(support.transpose(0, 1), [k // 2] * 4 + [tau // 2] * 2)
        support = avg_pool3d(padded, (tau, k, k), 1, divisor_override=1).transpose(0, 1)
    if subtract_mean:
        total, voxels = (x.sum((0, 2, 3), keepdim=True) for x in (support * occupied, occupied))
        support = support - total / voxels.clamp(min=1)
    losses = torch.where(occupied, _weighted(logits, is_target, support, gamma) * counts, 0)
    if reduction == "mean":
        return losses.sum() / torch.where(occupied.any(), counts.sum(dtype=losses.dtype), 1)
    return reduced(losses, reduction)


class STCLoss(nn.Module):
    """``stc_loss`` as a module, or ``dense_stc_loss`` if the logits have four dimensions."""

    def __init__(
        self,
        k: int = 3,
        tau: int = 5,
        reduction: str = "mean",
        *,
        gamma: float = 1.0,
        subtract_mean: bool = True,
    ) -> None:
        super().__init__()
        _check_settings(k, tau, reduction, gamma)
        self.k, self.tau, self.reduction = k, tau, reduction
        self.gamma, self.subtract_mean = gamma, subtract_mean

    def forward(self, logits: Tensor, labels: Tensor, coords: Tensor) -> Tensor:
        """The loss. With dense logits, ``coords`` is the voxels' counts."""
        loss = dense_stc_loss if logits.ndim == 4 else stc_loss
        tensors, settings = (logits, labels, coords), (self.k, self.tau, self.reduction)
        return loss(*tensors, *settings, gamma=self.gamma, subtract_mean=self.subtract_mean)


def _weighted(logits: Tensor, is_target: Tensor, support: Tensor, gamma: float) -> Tensor:
    sign = is_target.to(logits.dtype) * 2 - 1
    return (sign * support).sigmoid() ** gamma * softplus(-sign * logits)


def _group_totals(values: Tensor, groups: Tensor) -> Tensor:
    """For each of ``values``, the sum over its group."""
    return torch.zeros_like(values).index_add_(0, groups, values).index_select(0, groups)


def _sites(coords: Tensor | Sites, count: int, reach: int) -> Sites:
    rows = coords.coords if isinstance(coords, Sites) else coords
    require_shape("coords", rows, f"[{count}, 4]: recording, x, y, millisecond", count, 4)
    if isinstance(coords, Sites) and coords.reach >= reach:
        return coords
    if rows.is_floating_point():
        require(rows.isfinite(), "coords holds NaN or infinity; drop those events first")
        rows = rows.floor()
    return Sites(rows.long(), reach)


def _checked(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    require_shape("labels", labels, f"{list(logits.shape)} of logits", *logits.shape)
    is_target = labels != 0
    require(labels == is_target, "labels must be 0 or 1; for target ids, pass ids > 0")
    require(logits == logits, "logits holds NaN; check the input, or lower the learning rate")
    return at_least_float32(logits), is_target


def _check_settings(k: int, tau: int, reduction: str, gamma: float) -> None:
    one_of("reduction", reduction, REDUCTIONS)
    non_negative_number("gamma", gamma)
    for name, size, most in (("k", k, _WIDEST), ("tau", tau, _LONGEST)):
        if not whole_number(name, size, high=most) % 2:
            raise InputError(f"{name} must be odd, to have a centre, not {size}")
