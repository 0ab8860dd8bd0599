"""Connecting a model's frames to its network."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from crest_plugin.backbones.backbone import Backbone
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of, evaluating
from crest_plugin.models.feeding import Feeding
from crest_plugin.models.preprocessing import Transform, mestor_in, steps_of
from crest_plugin.models.probing import find_feeding, takes_longer_frames
from crest_plugin.models.trained import TrainedModel
from crest_plugin.training.recipe import Recipe

_MOST_PIXELS, _MOST_VALUES = 2**22, 2**28  # of one frame; an HD sensor has under 2²⁰ pixels
# Words in the names of Tonic's and torchvision's transforms that change where or when things are.
_MOVING = (
    "CenterCrop RandomCrop ResizedCrop FlipLR FlipUD HorizontalFlip VerticalFlip Rotation Affine "
    "TimeReversal TimeAlignment TimeSkew"
).split()


def wire(
    model: TrainedModel,
    recipe: Recipe,
    events: np.ndarray,
    output_rank: int,
    end: int | None = None,
) -> Tensor:
    """Set ``model.feeding``, and give the output ``[2, ...]`` for two copies of a sample."""
    frame = torch.from_numpy(model.preprocessing(events, end)).to(device_of(model))
    frame = frame[: model.frame_shape[0]] if model.frame_shape else frame
    if not isinstance(model.network, Backbone):
        model.feeding = find_feeding(
            model.network, frame, _has_time(model), output_rank, recipe.layout, recipe.time_steps
        )
    else:
        if recipe.layout or recipe.time_steps:
            raise InputError("layout and time_steps are for your own networks; set model.steps")
        folds_time = frame.ndim == 4 and not model.network.reads_sequences
        model.feeding = Feeding("channels" if folds_time else "batch", channels_last=True)
        refuse_other_channels(model)
    varies = model.prediction.get("length_varies")
    if varies and not takes_longer_frames(model.feeding, model.network, frame):
        model.feeding = replace(model.feeding, most_steps=len(frame))
    with evaluating(model), torch.no_grad():
        return model.outputs(torch.stack([frame, frame]))


def input_channels(model: TrainedModel) -> int | None:
    """The channels that one of our networks would get from the model's transform, if known."""
    if shape := model.frame_shape:
        if not getattr(model.network, "reads_sequences", False):
            return folded_channels(shape)
        if len(shape) != 4:
            raise InputError(
                f"a network with a decay takes sequences [T, C, H, W], not {list(shape)}; give "
                "MESTOR n_frames or time_window, or omit decay"
            )
        return shape[1]
    return getattr(model.transform, "n_channels", None)


def refuse_other_channels(model: TrainedModel) -> None:
    """Raise if one of our networks would get more or fewer channels than it takes."""
    if isinstance(model.network, Backbone) or not model.frame_shape:
        given, taken = input_channels(model), getattr(model.network, "in_channels", None)
        if given and taken and given != taken:
            raise InputError(
                f"the transform gives {given} channels, and the network takes {taken}; change the "
                f"transform, or make the network with in_channels={given}"
            )


def refuse_huge_frames(shape: tuple[int, ...]) -> None:
    """Raise before memory is claimed for frames far larger than any sensor's."""
    is_image = len(shape) > 2
    if (is_image and shape[-2] * shape[-1] > _MOST_PIXELS) or math.prod(shape) > _MOST_VALUES:
        raise InputError(
            f"a frame of {list(shape)} is past the limits of {_MOST_PIXELS:,} pixels and "
            f"{_MOST_VALUES:,} values; lower output_size or the number of bins"
        )


def _has_time(model: TrainedModel) -> bool | None:
    """Whether the first axis of the model's frames is time, or None if it may be."""
    names = [type(step).__name__ for step in steps_of(model.transform)]
    if "Repeat" in names or "MergeSteps" in names or len(model.frame_shape or ()) > 3:
        return True
    return False if mestor_in(model.transform) or "ToImage" in names else None


def folded_channels(shape: tuple[int, ...]) -> int:
    """The channels of a frame ``[C, H, W]``, or of ``[T, C, H, W]`` with time put into them."""
    if len(shape) not in (3, 4):
        raise InputError(f"our networks take frames [C, H, W] or [T, C, H, W], not {list(shape)}")
    return shape[0] * shape[1] if len(shape) == 4 else shape[0]


def refuse_moving_pixels(transform: Transform | None) -> None:
    """Raise if a step would move events away from labels that are in the sensor's pixels."""
    for step in steps_of(transform):
        name = type(step).__name__
        if any(word in name for word in _MOVING):
            raise InputError(
                f"{name} moves events, and their labels would not follow; take it out of the "
                "transform, and use augment"
            )
