"""The few-spikes code in one pass over CPU or GPU memory, and by portable operations elsewhere.

The kernels are called directly. As ``torch.library`` operators they took 11% to 68% longer, by the
way of registering, forward and backward on 8,192 elements of a CPU, and no less on 4 million.
"""

import warnings
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from crest_plugin.kernels.jobs import Grid
from crest_plugin.nn import few_spikes
from crest_plugin.torch_internals import is_plain_memory


def conjoint_value(u: Tensor, steps: int, alpha: few_spikes.Alpha) -> Tensor:
    """``few_spikes.conjoint_value`` by the fastest route that is valid for ``u``."""
    kernels = kernels_for(u)
    if kernels and u.dtype in kernels.DTYPES:
        return _Conjoint.apply(u, steps, alpha, kernels)
    if kernels and u.itemsize < 4:
        return _Conjoint.apply(u.float(), steps, alpha, kernels).to(u.dtype)
    return few_spikes.conjoint_value(u, steps, alpha)


def packed_spikes(u: Tensor, steps: int, alpha: float) -> Tensor:
    """``few_spikes.packed_spikes`` by the fastest route that is valid for ``u``."""
    kernels = kernels_for(u)
    if steps > 8 or not kernels or u.dtype not in kernels.DTYPES:
        return few_spikes.packed_spikes(u, steps, alpha)
    packed = torch.empty_like(u, dtype=torch.uint8)
    u = laid_out_like(packed, u.detach())
    kernels.run("pack", u, u, packed, _grid(steps, alpha))
    return packed


def plane(packed: Tensor, bit: int, dtype: torch.dtype) -> Tensor:
    """One bit of each packed train, as 0 or 1 of type ``dtype``."""
    kernels = kernels_for(packed)
    if packed.dtype != torch.uint8 or not kernels or dtype not in kernels.DTYPES:
        return ((packed >> bit) & 1).to(dtype)
    result = torch.empty_like(packed, dtype=dtype)
    kernels.run("unpack", result, result, laid_out_like(result, packed), (0.0, 0.0, 2.0**bit))
    return result


def _grid(steps: int, alpha: float) -> Grid:
    quantum = few_spikes.quantum_of(steps, alpha)
    return quantum, alpha - quantum, 2.0**steps - 1


def kernels_for(tensor: Tensor) -> ModuleType | None:
    """The stateless neuron's kernels for the tensor's device, if any may read it."""
    if not is_plain_memory(tensor):
        return None
    return _cpu_kernels() if tensor.is_cpu else _gpu_kernels(tensor.device)


@cache
def _cpu_kernels() -> ModuleType:
    from crest_plugin.nn import neuron_kernels  # Numba takes a while to import

    return neuron_kernels


@cache
def _gpu_kernels(device: torch.device) -> ModuleType | None:
    if not find_spec("triton"):  # torch ships it on Linux only
        return None
    try:
        from crest_plugin.nn import neuron_triton

        trial = torch.empty(16, dtype=torch.float32, device=device)
        neuron_triton.run("gate", trial, trial, trial > 0, (0.0, 0.0, 0.0))
    except Exception as error:  # no C compiler, or a GPU too old: each raises its own kind
        message = f"Triton cannot run here, so FSN uses slower tensor operations: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
    return neuron_triton


def laid_out_like(template: Tensor, tensor: Tensor) -> Tensor:
    """``tensor`` with the strides of the dense tensor ``template``, copied only if they differ."""
    if tensor.stride() == template.stride():
        return tensor
    return torch.empty_like(template, dtype=tensor.dtype).copy_(tensor)


class _Conjoint(torch.autograd.Function):
    """Keeps one byte an element for the backward pass, and the potential if α is learnt."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, steps: int, alpha: few_spikes.Alpha, kernels: Any) -> Tensor:
        value = torch.empty_like(u)
        passes = torch.empty_like(value, dtype=torch.bool)
        if isinstance(alpha, Tensor):
            ctx.steps, ctx.grid = steps, _grid(steps, 1.0)
            gain = alpha.to(u.device)
            ctx.save_for_backward(passes, u, alpha)
        else:
            ctx.grid, gain = _grid(steps, alpha), None
            ctx.save_for_backward(passes)
        kernels.run("quantise", laid_out_like(value, u), value, passes, ctx.grid, gain)
        return value

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor | None, None]:
        passes, *learnt = ctx.saved_tensors
        kernels = kernels_for(gradient)
        if torch.is_grad_enabled() or not kernels:
            return _differentiable_backward(ctx, gradient, passes, learnt)
        gated = torch.empty_like(passes, dtype=gradient.dtype)
        gradient, passes = laid_out_like(gated, gradient), laid_out_like(gated, passes)
        kernels.run("gate", gradient, gated, passes, ctx.grid)
        if not learnt:
            return gated, None, None, None
        u, alpha = laid_out_like(gated, learnt[0]), learnt[1]
        total = kernels.run("alpha_gradient", u, gradient, passes, ctx.grid, alpha.to(u.device))
        return gated, None, total / alpha, None


def _differentiable_backward(
    ctx: Any, gradient: Tensor, passes: Tensor, learnt: list[Tensor]
) -> tuple[Tensor, None, Tensor | None, None]:
    """The same gradients in portable operations, for second derivatives and batched gradients."""
    gated = torch.where(passes, gradient, 0)
    if not learnt:
        return gated, None, None, None
    u, alpha = learnt
    slope = few_spikes.conjoint_value(u, ctx.steps, alpha) - torch.where(passes, u, 0)
    return gated, None, (gradient * slope.detach()).sum() / alpha.detach(), None
