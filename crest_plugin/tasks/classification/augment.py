"""Augmentation of whole batches of frames, on whichever device they are."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

DRAWS = 14  # random numbers for each frame


@dataclass(frozen=True)
class FrameAugmentation:
    """Random changes to each frame of a batch.

    Pixels are picked, not blended, so ST stays binary and the frames keep the statistics that they
    have without augmentation.

    Attributes:
        shift: The largest move, as a share of the side.
        zoom: The largest relative change of each side.
        degrees: The largest rotation.
        flip: Mirror half the frames, left to right.
        erase: The chance that a box of up to a quarter of the frame is blanked.
        cutmix: The chance that a box of the next or previous sample is pasted in, with that
            share of its label (Yun et al., ICCV 2019).
    """

    shift: float = 0.0
    zoom: float = 0.0
    degrees: float = 0.0
    flip: bool = False
    erase: float = 0.0
    cutmix: float = 0.0

    def __call__(self, frames: Tensor, targets: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """New frames ``[B, C, H, W]`` and class shares ``[B, classes]``.

        ``draws`` ``[B, DRAWS]``, uniform in [0, 1), are the only source of chance.
        """
        moving, erasing, mixing = draws.T[:, :, None, None].split([6, 4, 4])
        height, width = frames.shape[2:]
        # Pixel centres, from -1 to 1.
        x = torch.linspace(1 / width - 1, 1 - 1 / width, width, device=frames.device)
        y = torch.linspace(1 / height - 1, 1 - 1 / height, height, device=frames.device)[:, None]
        grid = self._sources(x, y, moving * 2 - 1)
        if self.erase:
            grid[..., 0].masked_fill_(_box(x, y, erasing, self.erase, 0.25), 2.0)  # off the frame
        frames = functional.grid_sample(frames, grid, mode="nearest", align_corners=False)
        if self.cutmix:
            pasted = _box(x, y, mixing, self.cutmix, 1.0)[:, None].float()
            partners = (torch.arange(len(frames), device=x.device) ^ 1).clamp(max=len(frames) - 1)
            frames.lerp_(frames.index_select(0, partners), pasted)  # several times `where`'s speed
            targets = targets.lerp(targets[partners], pasted.mean((2, 3)))
        return frames, targets

    def _sources(self, x: Tensor, y: Tensor, draws: Tensor) -> Tensor:
        """Where each pixel comes from, ``[B, H, W, 2]``, for draws in [-1, 1)."""
        shift_x, shift_y = draws[:2] * (2 * self.shift)
        zoom_x, zoom_y = (1 + self.zoom) ** draws[2:4]
        if self.flip:
            zoom_x = torch.copysign(zoom_x, draws[5])
        angle = draws[4] * math.radians(self.degrees)
        cos, sin, x, y = angle.cos(), angle.sin(), zoom_x * x, zoom_y * y
        by_column = torch.stack([cos * x + shift_x, sin * x + shift_y], dim=1)
        by_row = torch.stack([-sin * y, cos * y], dim=1)
        return (by_column + by_row).movedim(1, -1)


def _box(x: Tensor, y: Tensor, draws: Tensor, chance: float, largest_share: float) -> Tensor:
    """A mask ``[B, H, W]`` of one box a frame, which is empty but for ``chance`` of them."""
    reach = (draws[0] * largest_share).sqrt() * (draws[1] < chance)
    centre_x, centre_y = draws[2:] * 2 - 1
    return ((x - centre_x).abs() < reach) & ((y - centre_y).abs() < reach)
