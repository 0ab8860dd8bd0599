"""A differentiable firing rate, for trading accuracy against energy in training."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin import torch_internals
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import input_in
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_tensor import plain


class FiringRate:
    """Measures the firing rate of a model's few-spikes neurons inside a ``with`` block.

    Add a multiple of ``value`` to the loss, and training gives up some accuracy for fewer spikes.

    Example:
        >>> model = crest.FSN(steps=2, alpha=2.0)
        >>> with crest.FiringRate(model) as rate:
        ...     values = model(torch.tensor([0.0, 1.5]))
        >>> rate.value
        tensor(0.5000)
    """

    def __init__(self, model: nn.Module) -> None:
        self._neurons = [m for m in model.modules() if isinstance(m, FSN) and not m.output]
        self._spikes: list[Tensor] = []
        self._slots = 0

    def __enter__(self) -> "FiringRate":
        self._spikes, self._slots, self._hooks = [], 0, ExitStack()
        for neuron in self._neurons:
            hook = neuron.register_forward_pre_hook(self._count, with_kwargs=True)
            self._hooks.enter_context(hook)
        return self

    def __exit__(self, *error: Any) -> None:
        self._hooks.close()

    @property
    def value(self) -> Tensor:
        """Spikes per neuron and step: exact, with the gradient of ``FSN.spike_total``."""
        if not self._slots:
            raise InputError("no few-spikes neuron ran inside the `with FiringRate(model)` block")
        return torch.stack(self._spikes).sum() / self._slots

    def _count(self, neuron: FSN, args: Any, kwargs: Any) -> None:
        if torch_internals.is_in_backward_pass():  # a checkpoint's second run
            return
        potential = input_in(args, kwargs)
        if torch_internals.is_in_autograd_function():
            total = _total_in_reentrant_checkpoint(neuron, potential)
        elif torch_internals.is_saving_watched():
            # A checkpoint's second run does not count, so it must not see what this one saves.
            with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
                total = _total(neuron, potential)
        else:
            total = _total(neuron, potential)
        self._spikes.append(total)
        self._slots += potential.numel() * neuron.steps


def _total(neuron: FSN, potential: Tensor) -> Tensor:
    return neuron.spike_total(plain(potential).clone() if neuron.inplace else plain(potential))


def _total_in_reentrant_checkpoint(neuron: FSN, potential: Tensor) -> Tensor:
    """Such a checkpoint records no graph, so only its own inputs can be given a gradient."""
    is_view_made_inside = torch_internals.is_view(potential) and potential.grad_fn is None
    if potential.requires_grad and not is_view_made_inside:
        with torch.enable_grad():
            return _total(neuron, potential)
    total = _total(neuron, potential).requires_grad_()
    total.register_hook(_refuse_gradient)
    return total


def _refuse_gradient(gradient: Tensor) -> None:
    raise InputError(
        "FiringRate has no gradient for layers inside checkpoint(..., use_reentrant=True), "
        "which records no graph; pass use_reentrant=False"
    )
