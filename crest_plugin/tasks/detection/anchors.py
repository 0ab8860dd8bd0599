"""YOLO's anchors: fitting them, laying them over a frame, and matching boxes to them."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

PER_LEVEL = 3
_WIDEST_MATCH = math.log(3)  # an anchor learns the boxes whose sides are within this factor
_LARGEST_GROWTH = 6.0  # of a side over its anchor's, as a logarithm
_MOST_BOXES_TO_FIT = 100_000

Anchors = tuple[tuple[float, float], ...]  # width and height in pixels, finest level first


def fit_anchors(sizes: np.ndarray, count: int) -> list[list[float]]:
    """``count`` anchors, smallest first, by k-means on the logarithms of ``sizes`` ``[N, 2]``."""
    from scipy.cluster.vq import kmeans

    points = np.log(sizes[:: len(sizes) // _MOST_BOXES_TO_FIT + 1].astype(np.float64))
    centres, _ = kmeans(points, min(count, len(points)), rng=0)
    centres = np.resize(centres, (count, 2))  # few distinct sizes give fewer centres
    return np.exp(centres[np.argsort(centres.sum(1))]).round(2).tolist()


@dataclass(frozen=True)
class AnchorGrid:
    """Every anchor in every cell of a frame, ordered by level, row, column and anchor.

    Attributes:
        priors: ``[N, 5]`` as column, row, stride, and the anchor's width and height.
        sizes, strides, shapes, starts: For each of the A anchors, its size ``[A, 2]``, its stride
            ``[A]``, its level's columns and rows ``[A, 2]`` and its first prior ``[A]``.
    """

    priors: Tensor
    sizes: Tensor
    strides: Tensor
    shapes: Tensor
    starts: Tensor

    def decode(self, potentials: Tensor, index: Tensor) -> Tensor:
        """Corners ``[M, 4]`` in pixels, from the potentials ``[M, 4]`` of the priors ``index``."""
        cell, stride, anchor = self.priors[index].split([2, 1, 2], dim=1)
        # Reaching half a cell further lets a centre lie on a cell's edge, or in a neighbour.
        centre = (cell + 2 * potentials[:, :2].sigmoid() - 0.5) * stride
        half = anchor / 2 * potentials[:, 2:].clamp(max=_LARGEST_GROWTH).exp()
        return torch.cat([centre - half, centre + half], dim=1)

    def assign(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Candidate priors ``[M, 3·A]`` for boxes ``[M, 4]``, and whether each is to learn its box.

        Those are the anchors of like shape, in the centre's cell and its two nearest neighbours.
        The shapes are fixed, so that a GPU need not report back.
        """
        low, high = boxes[:, None].chunk(2, dim=2)
        mismatch = ((high - low) / self.sizes).log().abs().amax(2)
        fits = (mismatch < _WIDEST_MATCH) | (mismatch == mismatch.amin(1, keepdim=True))
        centre = (low + high) / 2 / self.strides[:, None]
        own = centre.long()
        beside = own + torch.where(centre - own < 0.5, -1, 1)
        x = torch.stack([own[..., 0], beside[..., 0], own[..., 0]], dim=2)
        y = torch.stack([own[..., 1], own[..., 1], beside[..., 1]], dim=2)
        columns, rows = self.shapes.T[:, :, None]
        learns = fits[..., None] & (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
        index = (self.starts[:, None] + (y * columns + x) * PER_LEVEL) * learns
        return index.flatten(1), learns.flatten(1)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # training may be the next to use it
def anchor_grid(
    anchors: Anchors, levels: tuple[int, ...], height: int, width: int, device: torch.device
) -> AnchorGrid:
    """The grid of a frame, with ``PER_LEVEL`` anchors at each stride in ``levels``."""
    sizes = torch.tensor(anchors, dtype=torch.float32)
    priors: list[Tensor] = []
    shapes, starts = [], []
    for stride, own in zip(levels, sizes.split(PER_LEVEL), strict=True):
        columns, rows = -(-width // stride), -(-height // stride)
        shapes += [(columns, rows)] * PER_LEVEL
        starts += [sum(map(len, priors)) + anchor for anchor in range(PER_LEVEL)]
        y, x, anchor = torch.cartesian_prod(*map(torch.arange, (rows, columns, PER_LEVEL))).T
        priors.append(torch.column_stack([x, y, torch.full_like(x, stride), own[anchor]]))
    strides = torch.tensor(levels).repeat_interleave(PER_LEVEL)
    parts = (torch.cat(priors), sizes, strides, torch.tensor(shapes), torch.tensor(starts))
    return AnchorGrid(*(part.to(device) for part in parts))
