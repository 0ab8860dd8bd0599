"""From a sample's events to its frame, by MESTOR or by any transform in Tonic's conventions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.lib.recfunctions import append_fields

from crest_plugin.errors import InputError
from crest_plugin.mestor.merging import MergeSteps
from crest_plugin.mestor.transform import MESTOR

Transform = Callable[..., Any]

# Tonic's augmentations whose names do not start with Random.
_AUGMENTATIONS = frozenset(
    "DropEvent DropEventByArea DropEventByTime EventDrop SpatialJitter TimeJitter TimeSkew "
    "UniformNoise".split()
)
_TO_TENSOR = (torch.from_numpy, torch.tensor, torch.as_tensor)


@dataclass(frozen=True)
class Preprocessing:
    """A transform, and the ``shape`` of its frames if that is known.

    Frames of fewer time steps than ``shape`` has are padded with empty ones.
    """

    transform: Transform | None
    shape: tuple[int, ...] | None = None

    def __call__(self, events: np.ndarray, end: int | None = None) -> np.ndarray:
        """The float32 frame of a window that ends at ``end``. A frame is passed on as it is."""
        frame = self.applied(events, end) if is_events(events) else events
        if is_events(frame):
            if len(frame) or not self.shape:
                raise InputError(
                    "the transform gives events, not an array; end it with crest.MESTOR or one "
                    "of Tonic's ToFrame, ToVoxelGrid and ToTimesurface"
                )
            return np.zeros(self.shape, np.float32)
        if isinstance(frame, torch.Tensor):
            frame = frame.to_dense().numpy(force=True)
        frame = np.asarray(frame, np.float32)
        if not self.shape:
            return frame
        if frame.shape[1:] != self.shape[1:]:
            raise InputError(
                f"the frame is {list(frame.shape)}, but others are {list(self.shape)}; give the "
                "transform one sensor_size"
            )
        return padded(frame, self.shape[0])

    def applied(self, events: np.ndarray, end: int | None = None) -> Any:
        """Whatever the transform makes of the events, which stay as they are."""
        if self.transform is None:
            raise InputError("the model has no transform to make frames; pass transform=")
        sample = events
        for step in steps_of(self.transform):
            sample = _applied(step, sample, end)
        return sample


def padded(frame: np.ndarray, steps: int) -> np.ndarray:
    """``frame`` with zeros appended along its first axis, until it has at least ``steps``."""
    if len(frame) >= steps:
        return frame
    return np.concatenate([frame, np.zeros((steps - len(frame), *frame.shape[1:]), frame.dtype)])


def is_events(sample: object) -> bool:
    """Whether this is a structured array, unlike a frame."""
    return isinstance(sample, np.ndarray) and sample.dtype.names is not None


def steps_of(transform: Transform | None) -> list[Transform]:
    """The transforms that a ``Compose`` holds, or the one that this is."""
    if transform is None:
        return []
    if type(transform).__name__ != "Compose":
        return [transform]
    return [step for part in vars(transform)["transforms"] for step in steps_of(part)]


def composed(steps: list[Transform]) -> Transform | None:
    """The inverse of ``steps_of``."""
    if len(steps) < 2:
        return steps[0] if steps else None
    from tonic.transforms import Compose

    return Compose(steps)


def mestor_in(transform: Transform | None) -> MESTOR | None:
    """The MESTOR that makes the frames, if one does."""
    return next((step for step in steps_of(transform) if isinstance(step, MESTOR)), None)


def is_from_tonic(step: Transform) -> bool:
    """Whether this is one of Tonic's own transforms."""
    return type(step).__module__ == "tonic.transforms"


def is_augmentation(step: Transform) -> bool:
    """Whether this is one of Tonic's or torchvision's random changes."""
    name = type(step).__name__
    is_known = is_from_tonic(step) or type(step).__module__.startswith("torchvision.")
    return is_known and (name.startswith("Random") or name in _AUGMENTATIONS)


def is_repeatable(transform: Transform | None) -> bool:
    """Whether the same events are sure to give the same frame. Users' own steps may not."""
    return all(
        isinstance(step, MESTOR | MergeSteps)
        or step in _TO_TENSOR
        or (is_from_tonic(step) and not is_augmentation(step))
        for step in steps_of(transform)
    )


def without_augmentation(transform: Transform | None) -> Transform | None:
    """The transform as scoring and prediction use it. A random crop becomes the central one."""
    steps = []
    for step in steps_of(transform):
        if not is_augmentation(step):
            steps.append(step)
        elif is_from_tonic(step) and type(step).__name__ == "RandomCrop":
            from tonic.transforms import CenterCrop

            steps.append(CenterCrop(vars(step)["sensor_size"], vars(step)["target_size"]))
        elif "Crop" in type(step).__name__:
            steps.append(step)  # the network needs its size
    if len(steps) > 1 and steps[-1] in _TO_TENSOR:
        steps.pop()
    return transform if steps == steps_of(transform) else composed(steps)


def _applied(step: Transform, sample: Any, end: int | None) -> Any:
    if isinstance(step, MESTOR):
        if is_events(sample) and "y" not in sample.dtype.names:  # sound is one row of pixels
            sample = append_fields(sample, "y", np.zeros(len(sample), np.int16), usemask=False)
        return step(sample, end)
    if is_events(sample):
        if not len(sample):
            return sample
        sample = sample.copy()  # some of Tonic's write into their input
    try:
        return step(sample)
    except InputError:
        raise
    except Exception as error:  # whatever it raises is about this step and these events
        name = getattr(step, "__name__", type(step).__name__)
        raise InputError(
            f"the transform {name} fails ({type(error).__name__}: {error}); check its settings, "
            "such as sensor_size"
        ) from error
