"""Augmentation of whole batches of frames, on whichever device they are."""

import math

import torch
from torch import Tensor
from torch.nn import functional


def random_affine(frames: Tensor, shift: float, zoom: float, degrees: float, flip: bool) -> Tensor:
    """Move, zoom, rotate and mirror each frame of ``[B, C, H, W]`` at random.

    ``shift`` is the largest move as a share of the side, ``zoom`` the largest relative change of
    each side, and ``degrees`` the largest rotation. Pixels are picked, not blended, so ST stays
    binary and the frames keep the statistics that they have without augmentation.
    """
    draws = torch.rand(6, len(frames), device=frames.device) * 2 - 1
    shift_x, shift_y = draws[:2] * (2 * shift)  # the grid runs from -1 to 1
    zoom_x, zoom_y = (1 + zoom) ** draws[2:4]
    angle = draws[4] * math.radians(degrees)
    if flip:
        zoom_x = torch.copysign(zoom_x, draws[5])
    cos, sin = angle.cos(), angle.sin()
    matrices = torch.stack(
        [zoom_x * cos, -zoom_y * sin, shift_x, zoom_x * sin, zoom_y * cos, shift_y], dim=1
    )
    with torch.autocast(frames.device.type, enabled=False):
        grid = functional.affine_grid(matrices.view(-1, 2, 3), list(frames.shape), False)
        return functional.grid_sample(frames, grid, mode="nearest", align_corners=False)
