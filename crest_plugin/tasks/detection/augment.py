"""Augmentation of a frame together with its boxes.

torchvision's transforms take 3 to 5 times as long for the same moves, have no mosaic, and would
draw other views when an earlier checkpoint is resumed. Its functional ``affine`` could take our
draws, but takes 1.5 times as long on a whole frame.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Labelled = tuple[np.ndarray, np.ndarray]  # a frame [C, H, W], and [M, 5] as class, x1, y1, x2, y2

_NEAR_A_BOX = 0.6  # the share of crops that are placed on a box; the others are on any activity
_LEAST_VISIBLE = 0.3  # of a box's area, for it to stay a label


@dataclass(frozen=True)
class BoxAugmentation:
    """Random views of frames, whose boxes move with them. Pixels are picked, not blended.

    Attributes:
        shift: The largest move, as a share of the side.
        zoom: The largest relative change of size.
        degrees: The largest rotation. A box becomes the extent of its rotated corners.
        flip: Mirror half the frames, left to right.
        turn: Rotate by a random number of quarter turns, which keeps tiny boxes exact.
        mosaic: The chance that four samples share the view (Bochkovskiy, Wang and Liao, 2020).
        crop_size: The side of a square view, placed on a box or on other activity. 0 is the
            whole frame.
    """

    shift: float = 0.0
    zoom: float = 0.0
    degrees: float = 0.0
    flip: bool = False
    turn: bool = False
    mosaic: float = 0.0
    crop_size: int = 0

    def __call__(
        self, sample: Labelled, another: Callable[[], Labelled], rng: np.random.Generator
    ) -> Labelled:
        """A view of ``sample``. ``another`` gives the other parts of a mosaic."""
        channels, height, width = sample[0].shape
        if self.crop_size:
            height = width = self.crop_size
        tiles = [(0, 0, width, height)]
        if rng.random() < self.mosaic:
            x, y = (rng.uniform(0.25, 0.75, 2) * (width, height)).astype(int)
            tiles = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        view, labels = np.empty((channels, height, width), np.float32), []
        for index, (x1, y1, x2, y2) in enumerate(tiles):
            frame, boxes = another() if index else sample
            size = np.array([x2 - x1, y2 - y1])
            linear, offset = self._mapping(frame, boxes, size, len(tiles) > 1, rng)
            view[:, y1:y2, x1:x2] = _picked(frame, linear, offset, size)
            labels.append(_moved(boxes, linear, offset, size) + np.array([0, x1, y1, x1, y1]))
        return view, np.concatenate(labels).astype(np.float32)

    def _mapping(
        self,
        frame: np.ndarray,
        boxes: np.ndarray,
        size: np.ndarray,
        is_tile: bool,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the whole-pixel offset that take a point of the frame to the view."""
        angle = math.radians(rng.uniform(-1, 1) * self.degrees + 90 * self.turn * rng.integers(4))
        cos, sin = round(math.cos(angle), 12), round(math.sin(angle), 12)
        mirror = -1 if self.flip and rng.random() < 0.5 else 1
        linear = np.array([[cos * mirror, -sin], [sin * mirror, cos]])
        linear *= (1 + self.zoom) ** rng.uniform(-1, 1)
        if self.crop_size or is_tile:
            source, reach = _point_of_interest(frame, boxes, rng), 0.45
        else:
            source, reach = size / 2, self.shift
        return linear, np.round(size * (0.5 + rng.uniform(-reach, reach, 2)) - linear @ source)


def _point_of_interest(
    frame: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    if len(boxes) and rng.random() < _NEAR_A_BOX:
        return boxes[rng.integers(len(boxes)), 1:].reshape(2, 2).mean(0)
    # The busiest of some random pixels, so that clutter is met more often than empty sky.
    y, x = (rng.integers(side, size=256) for side in frame.shape[1:])
    busiest = frame[:, y, x].sum(0).argmax()
    return np.array([x[busiest], y[busiest]])


def _picked(
    frame: np.ndarray, linear: np.ndarray, offset: np.ndarray, size: np.ndarray
) -> np.ndarray:
    channels, height, width = frame.shape
    across, down = (np.arange(side) + 0.5 - start for side, start in zip(size, offset, strict=True))
    x, y = (
        np.floor(a * across + b * down[:, None]).astype(np.intp) for a, b in np.linalg.inv(linear)
    )
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return frame.reshape(channels, -1).take((y * width + x) * inside, axis=1) * inside


def _moved(
    boxes: np.ndarray, linear: np.ndarray, offset: np.ndarray, size: np.ndarray
) -> np.ndarray:
    points = boxes[:, [[1, 2], [3, 2], [1, 4], [3, 4]]] @ linear.T + offset
    low, high = points.min(1), points.max(1)
    seen_low, seen_high = low.clip(0, size), high.clip(0, size)
    is_kept = (seen_high - seen_low).prod(1) > _LEAST_VISIBLE * (high - low).prod(1)
    return np.column_stack([boxes[:, 0], seen_low, seen_high])[is_kept]
