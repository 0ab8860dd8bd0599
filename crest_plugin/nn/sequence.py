"""A neuron with memory on a whole sequence, in one pass over CPU or GPU memory each way.

Only the currents and the first state are kept for the backward pass, which replays the updates.

Both devices' kernels have ``run(currents, operands, values, result, of_operands, dynamics, unit)``.
The operands are the first state, decay, gain, threshold and the last state's gradient, each one
number or a tensor laid out as one step. Forward, it writes ``values`` and the last state as
``result``. Backward, ``values`` is their gradient. It writes the currents' as ``result``, and the
first four operands', for each neuron, into those of ``of_operands`` that are tensors.
"""

from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from crest_plugin.nn import few_spikes
from crest_plugin.nn.dynamics import Dynamics, Setting, Surrogate, run_steps
from crest_plugin.nn.fused import kernels_for, laid_out_like

_SETTINGS = ("decay", "gain", "threshold")


def run_sequence(
    currents: Tensor, state: Tensor | None, dynamics: Dynamics, unit: Setting
) -> tuple[Tensor, Tensor]:
    """``run_steps``'s values and last state, by the fastest route that is valid."""
    if not _has_kernels(currents, dynamics):
        values, states = run_steps(currents, state, dynamics, unit)
        return values, states[-1]
    if currents.is_cpu or isinstance(unit, Tensor):
        currents = few_spikes.at_least_float32(currents)
    if not _is_time_outermost(currents):
        currents = currents.contiguous()
    settings = (dynamics.decay, dynamics.gain, dynamics.threshold)
    if isinstance(unit, Tensor):
        levels, state = _Sequence.apply(currents, state, *settings, dynamics, 1.0)
        return levels * unit, state
    return _Sequence.apply(currents, state, *settings, dynamics, unit)


def _has_kernels(currents: Tensor, dynamics: Dynamics) -> bool:
    is_known = isinstance(dynamics.surrogate, Surrogate)
    if not is_known or dynamics.also_resets_at_once or dynamics.quantise or not currents.numel():
        return False
    is_double_on_gpu = currents.is_cuda and currents.itemsize > 4
    return bool(kernels_for(currents)) and not is_double_on_gpu


@cache
def _kernels(is_cpu: bool) -> ModuleType:
    if is_cpu:
        from crest_plugin.nn import sequence_kernels

        return sequence_kernels
    from crest_plugin.nn import sequence_triton

    return sequence_triton


def _is_time_outermost(sequence: Tensor) -> bool:
    """Whether the steps follow each other in memory without gaps, each in any one layout."""
    if sequence.is_contiguous():
        return True
    is_dense = torch.empty_like(sequence, device="meta").stride() == sequence.stride()
    return is_dense and (len(sequence) == 1 or sequence.stride(0) == sequence[0].numel())


def _for_kernel(setting: Setting, step: Tensor) -> Setting:
    """One number, or a tensor of one element or laid out as ``step``."""
    if not isinstance(setting, Tensor):
        return setting
    if setting.numel() == 1 and step.numel() > 1:
        return setting.item() if setting.is_cpu else setting.to(step.dtype)
    if (
        setting.shape == step.shape
        and setting.dtype == step.dtype
        and setting.device == step.device
    ):
        return laid_out_like(step, setting)
    return torch.empty_like(step).copy_(setting)


class _Sequence(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        currents: Tensor,
        state: Tensor | None,
        decay: Setting,
        gain: Setting,
        threshold: Setting,
        dynamics: Dynamics,
        unit: float,
    ) -> tuple[Tensor, Tensor]:
        values = torch.empty_like(currents)
        last = torch.empty_like(values[0], dtype=torch.promote_types(values.dtype, torch.float32))
        inputs = (dynamics.rest if state is None else state, decay, gain, threshold)
        ctx.save_for_backward(currents, *(x if isinstance(x, Tensor) else None for x in inputs))
        ctx.set_materialize_grads(False)
        ctx.numbers = [None if isinstance(x, Tensor) else x for x in inputs]
        ctx.dynamics, ctx.unit = dynamics._replace(decay=0.0, gain=0.0, threshold=0.0), unit
        operands = [_for_kernel(x, last) for x in (*inputs, 0.0)]
        _kernels(currents.is_cpu).run(currents, operands, values, last, None, dynamics, unit)
        return values, last

    @staticmethod
    def backward(ctx: Any, of_values: Tensor | None, of_last: Tensor | None) -> tuple[Any, ...]:
        currents, *tensors = ctx.saved_tensors
        inputs = [n if x is None else x for x, n in zip(tensors, ctx.numbers, strict=True)]
        of_values = torch.zeros_like(currents) if of_values is None else of_values
        if torch.is_grad_enabled() or not kernels_for(of_values):
            return _differentiable_backward(ctx, currents, inputs, of_values, of_last)
        of_currents = torch.empty_like(currents)
        dtype = torch.promote_types(currents.dtype, torch.float32)
        step = torch.empty_like(of_currents[0], dtype=dtype)
        needed = ctx.needs_input_grad[1:5]
        of_inputs = [torch.empty_like(step) if is_needed else None for is_needed in needed]
        operands = [_for_kernel(x, step) for x in (*inputs, 0.0 if of_last is None else of_last)]
        gradients = (laid_out_like(of_currents, of_values), of_currents, of_inputs)
        _kernels(currents.is_cpu).run(currents, operands, *gradients, ctx.dynamics, ctx.unit)
        summed = [
            None if gradient is None else gradient.sum_to_size(x.shape).to(x.device)
            for gradient, x in zip(of_inputs, inputs, strict=True)
        ]
        return of_currents, *summed, None, None


@torch.enable_grad()
def _differentiable_backward(
    ctx: Any, currents: Tensor, inputs: list[Any], of_values: Tensor, of_last: Tensor | None
) -> tuple[Any, ...]:
    """The same gradients in portable operations, for second derivatives and batched gradients."""
    # Views, so that a gradient stops here even if the state came from the same setting.
    sources = [x.view_as(x) if isinstance(x, Tensor) else x for x in (currents, *inputs)]
    state = sources[1] if isinstance(sources[1], Tensor) else None
    dynamics = ctx.dynamics._replace(**dict(zip(_SETTINGS, sources[2:], strict=True)))
    values, states = run_steps(sources[0], state, dynamics, ctx.unit)
    outputs = {values: of_values} if of_last is None else {values: of_values, states[-1]: of_last}
    needed = ctx.needs_input_grad
    wanted = [x for x, is_needed in zip(sources, needed, strict=False) if is_needed]
    found = iter(
        torch.autograd.grad(
            list(outputs), wanted, list(outputs.values()), create_graph=True, allow_unused=True
        )
    )
    return tuple(next(found) if is_needed else None for is_needed in needed)
