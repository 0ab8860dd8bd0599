"""Arithmetic across the processes of one run."""

from typing import Any

import torch
from torch import Tensor, distributed


def mean_over_processes(tensor: Tensor) -> Tensor:
    """The mean of each process's ``tensor``, with a gradient. All of them must ask."""
    is_shared = distributed.is_available() and distributed.is_initialized()
    return _Mean.apply(tensor) if is_shared else tensor


class _Mean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.contiguous().clone()
        distributed.all_reduce(total)
        return total / distributed.get_world_size()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Mean.apply(gradient)
