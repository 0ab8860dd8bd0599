"""Odd models, and those by other people that the benchmarks use too."""

from typing import NamedTuple

import torch
from torch import nn

from benchmarks.neuron.foreign_models import MODELS as MODELS
from benchmarks.neuron.foreign_models import ExplicitStateNet as ExplicitStateNet
from benchmarks.neuron.foreign_models import OverTime as OverTime
from benchmarks.neuron.foreign_models import converted_and_calibrated as converted_and_calibrated
from benchmarks.neuron.foreign_models import excitable as excitable
from benchmarks.neuron.foreign_models import hidden_state_net as hidden_state_net
from benchmarks.neuron.foreign_models import with_norms_fitted as with_norms_fitted
from benchmarks.neuron.foreign_models import zoo as zoo


class Wired(nn.Module):
    """Layers in the order given, called by ``wiring``."""

    def __init__(self, wiring, **layers):
        super().__init__()
        self.wiring = wiring
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, *inputs):
        return self.wiring(self, *inputs)


class WrappedWeight(NamedTuple):
    """Like Brevitas's QuantTensor: no tensor, but torch functions take it."""

    value: torch.Tensor

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func(*(a.value if isinstance(a, cls) else a for a in args), **(kwargs or {}))


class WrappedWeightLinear(nn.Linear):
    def forward(self, x):
        return nn.functional.linear(x, WrappedWeight(self.weight), self.bias)
