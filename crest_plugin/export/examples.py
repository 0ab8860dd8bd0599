"""The input that a model is exported with."""

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.models.trained import TrainedModel


def example_for(model: nn.Module, example: Tensor | None) -> Tensor:
    """``example`` in float32 on the CPU, or else two empty frames as the network takes them."""
    if example is not None:
        return torch.as_tensor(example).detach().to("cpu", torch.float32)
    if not (isinstance(model, TrainedModel) and model.frame_shape):
        raise InputError("this model is not from crest.fit or load, so pass an example input")
    inputs = model.feeding.arranged(torch.zeros(2, *model.frame_shape))
    return (inputs[0] if model.feeding.layout == "steps" else inputs).contiguous()


def batch_axis(model: nn.Module) -> int | None:
    """The axis of the network's input that counts samples, if that is known."""
    if isinstance(model, TrainedModel) and model.is_connected:
        return int(model.feeding.layout == "time")
    return None
