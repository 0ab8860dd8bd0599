"""Convolutions, linear layers and matrix products, computed from binary spikes (Eq. 1)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from crest_plugin.nn.few_spikes import at_least_float32
from crest_plugin.nn.spike_trains import Trains
from crest_plugin.torch_internals import is_saving_watched

CONVOLUTIONS = frozenset(
    "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d".split()
)
PRODUCTS = frozenset({"matmul", "__matmul__", "mm", "bmm"})
NAMES = CONVOLUTIONS | PRODUCTS | {"linear"}


@dataclass(frozen=True)
class Synapses:
    """A call that is linear in the operand at ``position``; ``trains`` are its spikes, if any."""

    function: Callable[..., Tensor]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    position: int
    trains: Trains

    @property
    def value(self) -> Tensor:
        """The presynaptic operand."""
        return self.args[self.position]

    @property
    def weight(self) -> Tensor:
        """The other operand."""
        return self.args[1 - self.position]

    def integrate(self) -> Tensor:
        """Σₜ dₜ·W(spikesₜ), with the bias added once."""
        if not is_saving_watched():
            return self._sum_of_planes()
        # A checkpoint may run this again off spikes, so the graph must be the one-pass one.
        result = self.function(*self.args, **self.kwargs)
        with torch.no_grad():
            result.detach().copy_(self._sum_of_planes())
        return result

    def _sum_of_planes(self) -> Tensor:
        value, total = self.value, None
        for train in self.trains:
            if total is not None and not train.levels.any():
                continue
            for step_weight, plane in train.planes(value.dtype):
                if total is None:
                    if value.requires_grad or value.sum().isnan():
                        # Adds zero, and so routes the one-pass gradient and any NaN.
                        plane.add_(value - value.detach(), alpha=1 / step_weight)
                    current = self._without_bias(plane)
                    total = at_least_float32(current).mul_(step_weight)
                else:
                    total.add_(self._without_bias(plane), alpha=step_weight)
        assert total is not None
        bias = self.args[2] if len(self.args) > 2 else self.kwargs.get("bias")
        if bias is not None:
            total += bias.view(*bias.shape, *[1] * (self.weight.ndim - 2))
        return total.to(current.dtype)

    def _without_bias(self, plane: Tensor) -> Tensor:
        operands = (self.weight, plane) if self.position else (plane, self.weight)
        rest = (None, *self.args[3:]) if len(self.args) > 2 else ()
        options = {name: option for name, option in self.kwargs.items() if name != "bias"}
        return self.function(*operands, *rest, **options)
