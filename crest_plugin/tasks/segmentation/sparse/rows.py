"""Gathering and adding rows by index. On a CPU, torch's own adding is several times slower."""

from typing import Any

import torch
from torch import Tensor

from crest_plugin.torch_internals import is_function_mode_on, is_plain_memory


def take_rows(table: Tensor, index: Tensor) -> Tensor:
    """``table.index_select(0, index)``, with a quicker backward pass."""
    if table.requires_grad and _has_kernel(table):
        return _Take.apply(table, index)
    return table.index_select(0, index)


def add_rows(total: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """``total.index_add_(0, index, rows)`` for ``[V, C]``, ``[N]`` in range, and ``[N, C]``."""
    if _has_kernel(total) and _has_kernel(rows) and total.is_contiguous():
        return _Add.apply(total, index, rows)
    return total.index_add_(0, index, rows)


def _has_kernel(tensor: Tensor) -> bool:
    is_counted = is_function_mode_on()  # by crest.profile
    return tensor.is_cpu and tensor.itemsize >= 4 and is_plain_memory(tensor) and not is_counted


class _Take(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.shape = index, table.shape
        return table.index_select(0, index)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return add_rows(gradient.new_zeros(ctx.shape), ctx.index, gradient), None


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, total: Tensor, index: Tensor, rows: Tensor) -> Tensor:
        from crest_plugin.tasks.segmentation.sparse import rows_kernel  # imports Numba

        ctx.index = index
        ctx.mark_dirty(total)
        rows_kernel.add_rows(*(t.detach().contiguous().numpy() for t in (total, index, rows)))
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        return gradient, None, take_rows(gradient, ctx.index)
