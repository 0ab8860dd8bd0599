"""A differentiable firing rate, for trading accuracy against energy in training."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_tensor import plain


class FiringRate:
    """Measures the firing rate of a model's few-spikes neurons inside a ``with`` block.

    Example::

        with crest.FiringRate(model) as rate:
            scores = model(frames)
        loss = cross_entropy(scores, labels) + 1.0 * rate.value
    """

    def __init__(self, model: nn.Module) -> None:
        self._neurons = [m for m in model.modules() if isinstance(m, FSN) and not m.output]
        self._spikes: list[Tensor] = []
        self._slots = 0

    def __enter__(self) -> "FiringRate":
        self._spikes, self._slots, self._hooks = [], 0, ExitStack()
        for neuron in self._neurons:
            self._hooks.enter_context(neuron.register_forward_pre_hook(self._count))
        return self

    def __exit__(self, *error: Any) -> None:
        self._hooks.close()

    @property
    def value(self) -> Tensor:
        """Spikes per neuron and step: exact, with the gradient of ``FSN.spike_total``."""
        if not self._slots:
            raise InputError("no few-spikes neuron ran inside the `with FiringRate(model)` block")
        return torch.stack(self._spikes).sum() / self._slots

    def _count(self, neuron: Any, inputs: tuple[Tensor, ...]) -> None:
        potential = plain(inputs[0]).clone() if neuron.inplace else plain(inputs[0])
        self._spikes.append(neuron.spike_total(potential))
        self._slots += potential.numel() * neuron.steps
