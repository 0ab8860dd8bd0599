"""The few-spikes code in one pass over CPU memory, and by portable operations elsewhere."""

from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from crest_plugin.functional import few_spikes

_KERNEL_DTYPES = (torch.float32, torch.bfloat16, torch.float64)


def conjoint_value(u: Tensor, steps: int, alpha: few_spikes.Alpha) -> Tensor:
    """``few_spikes.conjoint_value`` by the fastest route that is valid for ``u``."""
    if not _is_plain_cpu_memory(u):
        return few_spikes.conjoint_value(u, steps, alpha)
    if u.dtype not in _KERNEL_DTYPES:
        return _Conjoint.apply(u.float(), steps, alpha).to(u.dtype)
    return _Conjoint.apply(u, steps, alpha)


def packed_spikes(u: Tensor, steps: int, alpha: float) -> Tensor:
    """``few_spikes.packed_spikes`` by the fastest route that is valid for ``u``."""
    if steps > 8 or u.dtype not in _KERNEL_DTYPES or not _is_plain_cpu_memory(u):
        return few_spikes.packed_spikes(u, steps, alpha)
    packed = torch.empty_like(u, dtype=torch.uint8)
    u = _laid_out_like(packed, u.detach())
    _kernels().run(_kernels().PACK, u, u, packed, _grid(steps, alpha))
    return packed


def plane(packed: Tensor, bit: int, dtype: torch.dtype) -> Tensor:
    """One bit of each packed train, as 0 or 1 of type ``dtype``."""
    if (
        packed.dtype != torch.uint8
        or dtype not in _KERNEL_DTYPES
        or not _is_plain_cpu_memory(packed)
    ):
        return ((packed >> bit) & 1).to(dtype)
    result = torch.empty_like(packed, dtype=dtype)
    mask = (0.0, 0.0, 2.0**bit)
    _kernels().run(_kernels().UNPACK, result, result, _laid_out_like(result, packed), mask)
    return result


def _grid(steps: int, alpha: float) -> tuple[float, float, float]:
    return alpha / 2**steps, alpha - alpha / 2**steps, 2.0**steps - 1


def _is_plain_cpu_memory(tensor: Tensor) -> bool:
    """Whether the tensor's bytes are its values, and no tracer needs to see the operations."""
    return (
        not torch.compiler.is_compiling()
        and type(tensor) is Tensor
        and tensor.is_cpu
        and not torch._C._is_tracing()
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and torch._C._has_storage(tensor)
        and not tensor.is_neg()
        and tensor.data_ptr() != 0
    )


@cache
def _kernels() -> ModuleType:
    from crest_plugin.functional import neuron_kernels  # Numba takes a while to import

    return neuron_kernels


def _laid_out_like(model: Tensor, tensor: Tensor) -> Tensor:
    """``tensor`` with the strides of the dense tensor ``model``, copied only if they differ."""
    if tensor.stride() == model.stride():
        return tensor
    return torch.empty_like(model, dtype=tensor.dtype).copy_(tensor)


class _Conjoint(torch.autograd.Function):
    """Keeps one byte an element for the backward pass, and the potential if α is learnt."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, steps: int, alpha: few_spikes.Alpha) -> Tensor:
        kernels = _kernels()
        ctx.grid = grid = _grid(steps, float(alpha))
        value = torch.empty_like(u)
        passes = torch.empty_like(value, dtype=torch.bool)
        kernels.run(kernels.QUANTISE, _laid_out_like(value, u), value, passes, grid)
        if isinstance(alpha, Tensor):
            ctx.steps = steps
            ctx.save_for_backward(passes, u, alpha)
        else:
            ctx.save_for_backward(passes)
        return value

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor | None]:
        passes, *learnt = ctx.saved_tensors
        if torch.is_grad_enabled() or not _is_plain_cpu_memory(gradient):
            return _differentiable_backward(ctx, gradient, passes, learnt)
        kernels = _kernels()
        gated = torch.empty_like(passes, dtype=gradient.dtype)
        gradient, passes = _laid_out_like(gated, gradient), _laid_out_like(gated, passes)
        kernels.run(kernels.GATE, gradient, gated, passes, ctx.grid)
        if not learnt:
            return gated, None, None
        u, alpha = learnt
        u = _laid_out_like(gated, u)
        return (
            gated,
            None,
            kernels.run(kernels.ALPHA_GRADIENT, u, gradient, passes, ctx.grid) / alpha,
        )


def _differentiable_backward(
    ctx: Any, gradient: Tensor, passes: Tensor, learnt: list[Tensor]
) -> tuple[Tensor, None, Tensor | None]:
    """The same gradients in portable operations, for second derivatives and batched gradients."""
    gated = torch.where(passes, gradient, 0)
    if not learnt:
        return gated, None, None
    u, alpha = learnt
    slope = few_spikes.conjoint_value(u, ctx.steps, alpha) - torch.where(passes, u, 0)
    return gated, None, (gradient * slope.detach()).sum() / alpha.detach()
