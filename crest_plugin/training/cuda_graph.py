"""A network's forward and backward passes as CUDA graphs.

Launching a deep network's small kernels one by one takes many times longer than running them.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


def graphed(forward: Callable[[Tensor], Any], model: nn.Module, frames: Tensor) -> Any:
    """``forward``, which runs ``model`` in training mode, for batches of this shape and layout."""
    statistics = [buffer.clone() for buffer in model.buffers()]
    mixed = torch.is_autocast_enabled("cuda")
    with torch.autocast("cuda", enabled=mixed, cache_enabled=False):
        replay: Any = torch.cuda.make_graphed_callables(_Owner(forward, model), (frames.clone(),))
    for buffer, saved in zip(model.buffers(), statistics, strict=True):
        buffer.copy_(saved)  # the rehearsals are no training steps
    return replay.forward


class _Owner(nn.Module):
    """Shows torch the parameters, and has its ``forward`` replaced in the model's stead."""

    def __init__(self, forward: Callable[[Tensor], Any], model: nn.Module) -> None:
        super().__init__()
        self.run, self.model = forward, model

    def forward(self, frames: Tensor) -> Any:
        return self.run(frames)
