"""Conjoint learning as an ordinary surrogate gradient.

A step that fires at x ≥ 0, with derivative 1/s on −s ≤ x < s, gives the K-step few-spikes loop a
total gradient of exactly 1 on 0 ≤ U < α and 0 outside.
"""

from typing import Any

import torch
from torch import Tensor


def conjoint_step(x: Tensor, quantum: float) -> Tensor:
    """1 where ``x`` ≥ 0, else 0, with derivative 1/quantum on −quantum ≤ x < quantum."""
    return _ConjointStep.apply(x, quantum)


def conjoint_ramp(x: Tensor, quantum: float) -> Tensor:
    """The antiderivative of that surrogate. It rises from 0 to 2, since the window's area is 2."""
    return (x / quantum).clamp(-1, 1) + 1


class _ConjointStep(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, quantum: float) -> Tensor:
        return (x >= 0).to(x.dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, float], output: Tensor) -> None:
        x, ctx.quantum = inputs
        ctx.save_for_backward((x >= -ctx.quantum) & (x < ctx.quantum))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (near,) = ctx.saved_tensors
        return torch.where(near, gradient / ctx.quantum, 0), None
