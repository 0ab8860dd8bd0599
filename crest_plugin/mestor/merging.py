"""Fewer, coarser frames, for neurons whose one step stands for several."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from crest_plugin.checks import whole_number
from crest_plugin.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

Frames = TypeVar("Frames", np.ndarray, "Tensor")


@dataclass(frozen=True)
class MergeSteps:
    """The mean of each ``steps`` consecutive frames: ``[T, ...]`` to ``[⌈T/steps⌉, ...]``.

    This is the input of a neuron with ``merge_steps=steps``. It is a Tonic transform, and takes
    tensors too, on any device and with their gradient. A short last group is padded with empty
    frames. Integers give float32.

    Args:
        steps: The number of frames that become one.
        dim: The axis of time, such as 1 for a batch ``[B, T, ...]``.

    Example:
        >>> crest.MergeSteps(2)(np.array([1, 3, 0, 1, 4]))
        array([2. , 0.5, 2. ], dtype=float32)
    """

    steps: int
    dim: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "steps", whole_number("steps", self.steps, high=10**6))
        object.__setattr__(self, "dim", whole_number("dim", self.dim, -64, 64))

    def __call__(self, frames: Frames) -> Frames:
        """The merged frames, as an array for an array and a tensor for a tensor."""
        values = _as_floats(frames)
        if not -values.ndim <= self.dim < values.ndim:
            raise InputError(f"MergeSteps has dim={self.dim}, but frames are {list(values.shape)}")
        dim = self.dim % values.ndim
        before, length, after = values.shape[:dim], values.shape[dim], values.shape[dim + 1 :]
        groups = math.ceil(length / self.steps)
        size = min(self.steps, length)  # a lone short group needs no padding to be summed
        if groups * size > length:
            values = _padded(values, dim, groups * size)
        return values.reshape(*before, groups, size, *after).sum(dim + 1) / self.steps


def _as_floats(frames: Any) -> Any:
    if hasattr(frames, "is_floating_point"):  # a tensor, known without importing torch
        return frames if frames.is_floating_point() else frames.float()
    if not isinstance(frames, np.ndarray) or frames.dtype.names:
        found = "events" if isinstance(frames, np.ndarray) else f"a {type(frames).__name__}"
        raise InputError(
            f"MergeSteps needs an array or tensor of frames, not {found}; put it after the "
            "transform that makes them, such as Tonic's ToFrame"
        )
    return frames if frames.dtype.kind == "f" else frames.astype(np.float32)


def _padded(frames: Any, dim: int, length: int) -> Any:
    shape = (*frames.shape[:dim], length, *frames.shape[dim + 1 :])
    is_array = isinstance(frames, np.ndarray)
    padded = np.zeros(shape, frames.dtype) if is_array else frames.new_zeros(shape)
    padded.swapaxes(0, dim)[: frames.shape[dim]] = frames.swapaxes(0, dim)
    return padded
