"""The layers of an integer network. While it is traced, each is one node of our own."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from crest_plugin.nn.dynamics import Setting
from crest_plugin.nn.few_spikes import quantum_of
from crest_plugin.nn.memory import Remembering
from crest_plugin.nn.spike_tensor import trains_of
from crest_plugin.torch_internals import BatchNorm, paddings

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d

DOMAIN = "crest"
_QUANTUM_BITS = 8
_WEIGHT_LIMIT = 127
_BIAS_LIMIT = 2**23  # so that a float32 still holds the sum's every unit
# Below these divisors an odd number is too coarse a scale; above, float32 cannot divide by it.
_LEAST_DIVISOR, _GREATEST_DIVISOR = 15, 2**15 - 1


class IntegerSynapses(nn.Module):
    """A convolution or linear layer with 8-bit weights, and any BatchNorm after it folded in.

    Fed levels n, an output channel's potential is (Σ weight·n + bias + ½)·unit. Where it can be,
    ``unit`` is the next neuron's quantum over an odd ``divisor``. That neuron's level is then
    (Σ weight·n + bias) // divisor: no potential lies near a boundary, and rounding to nearest, as
    ONNX does, can be made to give the floor without a tie.

    A neuron with memory would add any error of the bias up over time. Before one there is no
    divisor, and the bias's true fraction stands in place of the ½.

    Attributes:
        weight: int8, shaped as the float layer's.
        bias: int32, one for each output channel.
        fraction: float32, that ½ or true fraction for each output channel.
        unit: float32, one for each output channel.
        divisor: int32, one for each output channel, or 0 where there is none.
        quantum: The weight of one level of the input, or 1 if the input is not levels.
        top: The input's highest level, or 0 if it is not levels.
    """

    weight: Tensor
    bias: Tensor
    fraction: Tensor
    unit: Tensor
    divisor: Tensor

    def __init__(
        self,
        layer: nn.Linear | Convolution,
        norm: BatchNorm | None,
        quantum: float,
        top: int,
        next_quantum: float | None,
        feeds_memory: bool,
    ) -> None:
        super().__init__()
        self.feeds_memory = feeds_memory
        self.rounds_input = quantum != shortened(quantum)  # float32 does not hold n/G exactly
        self.quantum, self.top, self.next_quantum = quantum, top, next_quantum or 0.0
        self.geometry = {} if isinstance(layer, nn.Linear) else _geometry(layer)
        weight, bias = _folded(layer, norm)
        weight = weight * quantum
        unit = (weight.flatten(1).abs().amax(1) / _WEIGHT_LIMIT).maximum(bias.abs() / _BIAS_LIMIT)
        unit = unit.clamp(min=torch.finfo(torch.float32).tiny)
        odd = (self.next_quantum / unit - 1) // 2 * 2 + 1
        divisor = odd.clamp(max=_GREATEST_DIVISOR)
        divisor = torch.where((divisor >= _LEAST_DIVISOR) & (top > 0), divisor, 0)
        unit = torch.where(divisor > 0, self.next_quantum / divisor, unit).float()
        per_channel = unit.view(-1, *[1] * (weight.ndim - 1))
        self.register_buffer("weight", (weight / per_channel).round().to(torch.int8))
        self.register_buffer("bias", (bias / unit).floor().int())
        fraction = (bias / unit % 1).float() if feeds_memory else torch.full_like(unit, 0.5)
        self.register_buffer("fraction", fraction)
        self.register_buffer("unit", unit)
        self.register_buffer("divisor", divisor.int())

    def forward(self, x: Tensor) -> Tensor:
        """Potentials, which are the same on values and on spikes."""
        time_axes = x.ndim - self.weight.ndim if self.geometry else 0  # SpikingJelly's time
        if time_axes > 0:
            return self.forward(x.flatten(0, time_axes)).unflatten(0, x.shape[: time_axes + 1])
        if torch.onnx.is_in_onnx_export():
            inputs = (x, self.weight, self.bias, self.unit, self.divisor, self.fraction)
            settings = {"quantum": self.quantum, "top": self.top, "next": self.next_quantum}
            settings |= {"feeds_memory": self.feeds_memory, "rounds_input": self.rounds_input}
            shape = self._sums(x, self.weight.to(x.dtype)).shape
            return torch.onnx.ops.symbolic(
                f"{DOMAIN}::Synapses",
                inputs,
                settings | self.geometry,
                dtype=x.dtype,
                shape=shape,
                version=1,
            )
        channels = (-1, *[1] * (self.weight.ndim - 2))
        bias = (self.bias + self.fraction).view(channels)
        return (self._sums_of_levels(x.double()).to(x.dtype) + bias) * self.unit.view(channels)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"feeds_memory": False, "rounds_input": False} | state)
        if not hasattr(self, "fraction"):  # pickled by version 0.1
            self.register_buffer("fraction", torch.full_like(self.unit, 0.5))

    def _sums_of_levels(self, x: Tensor) -> Tensor:
        """Whole and exact, if the input is levels."""
        if self.rounds_input and not trains_of(x):
            return self._sums((x / self.quantum).round(), self.weight.double())
        sums = self._sums(x, self.weight.double()) / self.quantum
        return sums.round() if self.rounds_input else sums

    def _sums(self, x: Tensor, weight: Tensor) -> Tensor:
        if not self.geometry:
            return nn.functional.linear(x, weight)
        convolve = getattr(nn.functional, f"conv{weight.ndim - 2}d")
        return convolve(x, weight, None, *self.geometry.values())


def traced_neuron(u: Tensor, steps: int, alpha: float) -> Tensor:
    """A few-spikes neuron as one node."""
    settings = {"quantum": quantum_of(steps, alpha), "top": 2**steps - 1}
    return torch.onnx.ops.symbolic(
        f"{DOMAIN}::Neuron", (u,), settings, dtype=u.dtype, shape=u.shape, version=1
    )


def traced_memory(
    neuron: Remembering,
    layer: str,
    is_sequence: bool,
    currents: Tensor,
    state: Any,
    keeps_all: bool = False,
) -> tuple[Tensor, ...]:
    """A neuron's ``over_time`` or ``one_step`` as one node, which names the layer."""
    step = currents[0] if is_sequence else currents
    state = neuron.state_for(step, state, neuron.dynamics(step).rest)
    results = torch.onnx.ops.symbolic_multi_out(
        f"{DOMAIN}::Memory",
        [currents] if state is None else [currents, state],
        {"layer": layer, "is_sequence": is_sequence, "keeps_all": keeps_all},
        dtypes=[currents.dtype] * 2,
        shapes=[currents.shape, currents.shape if keeps_all else step.shape],
        version=1,
    )
    return tuple(results)


def shortened(number: float) -> float:
    """The number rounded to eight significant bits, so that float32 holds its multiples exactly."""
    mantissa, exponent = math.frexp(number)
    return math.ldexp(round(mantissa * 2**_QUANTUM_BITS), exponent - _QUANTUM_BITS)


def as_array(setting: Setting) -> np.ndarray:
    """A neuron's setting in float32."""
    return torch.as_tensor(setting, dtype=torch.float32).numpy(force=True)


def _geometry(conv: Convolution) -> dict[str, Any]:
    padding, _ = paddings(conv)
    return {
        "strides": list(conv.stride),
        "pads": padding,
        "dilations": list(conv.dilation),
        "group": conv.groups,
    }


def _folded(layer: nn.Linear | Convolution, norm: BatchNorm | None) -> tuple[Tensor, Tensor]:
    """The weight and bias in float64, with ``norm`` in them."""
    weight = layer.weight.detach().double()
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach().double()
    if norm is None:
        return weight, bias
    assert norm.running_mean is not None
    assert norm.running_var is not None
    mean, variance = norm.running_mean.double(), norm.running_var.double()
    # It serves linear layers too, and unlike fuse_linear_bn_weights also where affine=False.
    return fuse_conv_bn_weights(weight, bias, mean, variance, norm.eps, norm.weight, norm.bias)
