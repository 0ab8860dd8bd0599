"""A differentiable firing rate, for trading accuracy against energy in training."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin import torch_internals
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import input_in, spikes_in
from crest_plugin.nn.few_spikes import at_least_float32, quantum_of
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import Remembering
from crest_plugin.nn.spike_tensor import plain, train_in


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
            if neuron.remembers:  # its input alone does not tell its spikes
                hook = neuron.register_forward_hook(self._count_output, prepend=True)
            else:
                hook = neuron.register_forward_pre_hook(self._count_input, with_kwargs=True)
            self._hooks.enter_context(hook)
        return self

    def __exit__(self, *error: Any) -> None:
        self._hooks.close()

    @property
    def value(self) -> Tensor:
        """Spikes per neuron and step: exact, with the gradient of the count's smooth trend."""
        if not self._slots:
            raise InputError("no few-spikes neuron ran inside the `with FiringRate(model)` block")
        return torch.stack(self._spikes).sum() / self._slots

    def _count_input(self, neuron: FSN, args: Any, kwargs: Any) -> None:
        self._count(partial(_total_caused, neuron), input_in(args, kwargs), neuron.steps)

    def _count_output(self, neuron: Remembering, args: Any, output: Any) -> None:
        self._count(partial(_total_sent, neuron), spikes_in(output), neuron.steps)

    def _count(self, total_of: Callable[[Tensor], Tensor], source: Tensor, steps: int) -> None:
        total = total_outside_checkpoints(total_of, source)
        if total is not None:
            self._spikes.append(total)
            self._slots += source.numel() * steps


def total_outside_checkpoints(
    total_of: Callable[[Tensor], Tensor], source: Tensor
) -> Tensor | None:
    """``total_of(source)`` for a hook, which a checkpoint runs twice. None the second time."""
    if torch_internals.is_in_backward_pass():
        return None
    if torch_internals.is_in_autograd_function():
        return _total_in_reentrant_checkpoint(total_of, source)
    if torch_internals.is_saving_watched():
        # The second run does not count, so it must not see what this one saves.
        with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda saved: saved):
            return total_of(source)
    return total_of(source)


def gradient_of_spikes(neuron: nn.Module, sent: Tensor, *, once: bool = False) -> Tensor:
    """Zero, with the gradient of the number of spikes in a neuron's output.

    A host's neuron sends its count. An FSN's level n has the trend ½·log₂(1 + n), unless K is 1.
    ``once`` promises a single backward pass, which then needs no new memory.
    """
    sent = at_least_float32(plain(sent))
    if not isinstance(neuron, FSN):
        return _gradient_of(sent.sum())
    quantum = neuron.quantum
    if neuron.steps == 1:
        return _gradient_of(sent.sum() / quantum)
    logarithms = _GradientOfLogSum.apply(sent + quantum, once)  # 1 + n is that over the quantum
    if isinstance(quantum, Tensor):
        logarithms = logarithms - sent.numel() * _gradient_of(quantum.log())
    return logarithms / math.log(4)


def _gradient_of(total: Tensor) -> Tensor:
    return total - total.detach()


class _GradientOfLogSum(torch.autograd.Function):
    """Zero, with the gradient of Σ log x. The logarithms would slow a step by a sixth."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, once: bool) -> Tensor:
        return x.new_zeros(())

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, bool], output: Tensor) -> None:
        x, ctx.once = inputs
        ctx.save_for_backward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        if ctx.once and not torch_internals.is_traced():
            return torch.div(gradient, x, out=x.detach()), None
        return gradient / x, None


def _total_caused(neuron: FSN, potential: Tensor) -> Tensor:
    return neuron.spike_total(plain(potential).clone() if neuron.inplace else plain(potential))


def _total_sent(neuron: Remembering, value: Tensor) -> Tensor:
    """The exact count, with a gradient that goes through the value and so back in time."""
    value = at_least_float32(plain(value))
    train = train_in(value, neuron.steps, quantum_of(neuron.steps, neuron.alpha))
    trend = gradient_of_spikes(neuron, value)
    return train.spike_counts.sum(dtype=trend.dtype) + trend


def _total_in_reentrant_checkpoint(total_of: Callable[[Tensor], Tensor], source: Tensor) -> Tensor:
    """Such a checkpoint records no graph, so only its own inputs can be given a gradient."""
    is_view_made_inside = torch_internals.is_view(source) and source.grad_fn is None
    if source.requires_grad and not is_view_made_inside:
        with torch.enable_grad():
            return total_of(source)
    total = total_of(source).requires_grad_()
    total.register_hook(_refuse_gradient)
    return total


def _refuse_gradient(gradient: Tensor) -> None:
    raise InputError(
        "a penalty on spikes has no gradient for layers inside "
        "checkpoint(..., use_reentrant=True), which records no graph; pass use_reentrant=False"
    )
