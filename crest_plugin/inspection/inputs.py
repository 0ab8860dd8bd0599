"""Example inputs, in the forms that users hold them."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError

Inputs = Tensor | np.ndarray | tuple[Any, ...] | Iterable[Any]


def calls(model: nn.Module, inputs: Inputs) -> Iterator[tuple[Any, ...]]:
    """The positional arguments of each call of ``model``, on the model's device.

    ``inputs`` is one batch, a tuple of the model's arguments, or an iterable such as a DataLoader
    whose items are batches or ``(batch, labels, ...)``.
    """
    device = next((parameter.device for parameter in model.parameters()), None)

    def placed(argument: Any) -> Any:
        if isinstance(argument, Tensor | np.ndarray):
            # A copy, since a model that begins with an in-place layer overwrites its input.
            return torch.as_tensor(argument, device=device).detach().clone()
        return argument

    if isinstance(inputs, Tensor | np.ndarray):
        inputs = (inputs,)
    if isinstance(inputs, tuple):
        yield tuple(map(placed, inputs))
        return
    empty = True
    for item in inputs:
        empty = False
        yield (placed(item[0] if isinstance(item, tuple | list) else item),)
    if empty:
        raise InputError("the inputs hold no batch")


def device_of(model: nn.Module) -> torch.device:
    """Where the model's weights are. One without any, such as an exported one, is on the CPU."""
    return next((weight.device for weight in model.parameters()), torch.device("cpu"))


def forked_random_state(model: nn.Module) -> AbstractContextManager[None]:
    """A block that leaves the random numbers of the CPU and the model's GPUs as they were."""
    return torch.random.fork_rng({weight.device for weight in model.parameters() if weight.is_cuda})


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for the block, after which each module has the mode that it had."""
    with ExitStack() as undo:
        for module in {model, *model.modules()}:
            undo.callback(vars(module).update, training=module.training)
        model.eval()
        yield
