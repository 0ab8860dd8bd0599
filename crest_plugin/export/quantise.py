"""Turning a few-spikes network into an integer network."""

from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.conversion.copying import copy_with
from crest_plugin.errors import InputError
from crest_plugin.export.examples import example_for
from crest_plugin.export.layers import Convolution, IntegerSynapses, shortened
from crest_plugin.inspection import snntorch_internals
from crest_plugin.inspection.graph import count_readers
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.nn.few_spikes import quantum_of
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import remembering_neurons
from crest_plugin.nn.spike_mode import spiking
from crest_plugin.nn.spike_tensor import trains_of
from crest_plugin.tasks.segmentation.network import Segmenter
from crest_plugin.torch_internals import BatchNorm, has_forward_hooks, paddings

_Layer = nn.Linear | Convolution
_HIGHEST_LEVEL = 127  # AVX2 sums two products of an input and a weight in 16 bits
_NOT_LEVELS = (1.0, 0)


@dataclass
class _Call:
    """One call of a layer with weights."""

    levels: tuple[float, int]  # the input's quantum and highest level, or _NOT_LEVELS
    node: Any  # of its output in the autograd graph
    norm: BatchNorm | None = None  # that reads the output
    next_quantum: float | None = None
    feeds_memory: bool = False


def quantised(model: nn.Module, example: Tensor | None = None) -> nn.Module:
    """A copy on the CPU with BatchNorm folded and 8-bit weights: the network that is exported.

    Every neuron in it has the same level on spikes as in one pass, in float32. Each α is rounded to
    eight significant bits, so that levels times their quantum are exact. A neuron that counts a
    host's spikes keeps its threshold and its levels' worth. Potentials that are carried over time
    are float32, and start at rest.

    Args:
        model: A network of few-spikes neurons.
        example: One input batch. A model from ``crest.load`` needs none.

    Example:
        >>> model = nn.Sequential(crest.FSN(), nn.Linear(4, 2))
        >>> quantised(model, torch.rand(1, 4))[1].weight.dtype
        torch.int8
    """
    _refuse_inexpressible(model)
    example = example_for(model, example)
    model = copy_with(model, {}).to("cpu", torch.float32).eval()
    counting = {neuron for neuron in remembering_neurons(model) if neuron.counts}
    for neuron in model.modules():
        if isinstance(neuron, FSN) and neuron not in counting:
            neuron.alpha = shortened(neuron.alpha)
            neuron.log_gain = None
    calls_of, norm_calls, readers = _rehearsed(model, example)
    substitutes: dict[nn.Module, nn.Module] = {}
    for layer, calls in calls_of.items():
        # A layer that is called several times must be in the same place each time.
        first = calls[0]
        is_read_by_norm_alone = all(c.norm is first.norm and readers[c.node] == 1 for c in calls)
        norm = (
            first.norm if is_read_by_norm_alone and norm_calls[first.norm] == len(calls) else None
        )
        quantum, top = first.levels if all(c.levels == first.levels for c in calls) else _NOT_LEVELS
        fed = (first.next_quantum, first.feeds_memory)
        substitutes[layer] = IntegerSynapses(layer, norm, quantum, top, *fed)
        if norm is not None:
            substitutes[norm] = nn.Identity()
    return copy_with(model, substitutes).requires_grad_(False).eval()


def _refuse_inexpressible(model: nn.Module) -> None:
    for name, module in model.named_modules():
        kind = f"{name or 'the model'} ({type(module).__name__})"
        if is_host_neuron(module):
            raise InputError(f"{kind} is no few-spikes neuron; export crest.convert(model) instead")
        if isinstance(module, FSN) and module.remembers and getattr(module, "state_quant", None):
            raise InputError(f"{kind} has a state_quant, which cannot be exported; remove it")
        if isinstance(module, Segmenter):
            raise InputError(f"{kind} works on lists of events, which no export format has")
        if not all(weight.isfinite().all() for weight in module.parameters(recurse=False)):
            raise InputError(f"{kind} has weights that are not finite; train it again")


def _is_plain(module: nn.Module) -> bool:
    """Whether it computes what torch's own layer does. SpikingJelly's only add a time axis."""
    owners = ("torch.nn.", "spikingjelly.activation_based.layer")
    if not type(module).forward.__module__.startswith(owners) or has_forward_hooks(module):
        return False
    if isinstance(module, Convolution):
        before, after = paddings(module)
        return module.padding_mode == "zeros" and before == after
    return True


def _rehearsed(
    model: nn.Module, example: Tensor
) -> tuple[dict[_Layer, list[_Call]], Counter[BatchNorm | None], Counter[Any]]:
    """Each layer's calls, the number of each BatchNorm's, and how often each output is read."""
    calls: dict[_Layer, list[_Call]] = defaultdict(list)
    norm_calls: Counter[BatchNorm | None] = Counter()
    by_node: dict[Any, _Call] = {}
    waiting: list[_Call] = []  # for the next neuron
    quanta_with_memory = {neuron.quantum for neuron in remembering_neurons(model)}

    def after_layer(layer: _Layer, inputs: Any, output: Tensor) -> None:
        call = _Call(_levels_of(inputs[0], quanta_with_memory), output.grad_fn)
        calls[layer].append(call)
        waiting.append(call)
        if not isinstance(layer, nn.Linear) or output.ndim == 2:  # else channels are another axis
            by_node[call.node] = call

    def before_norm(norm: BatchNorm, inputs: Any) -> None:
        norm_calls[norm] += 1
        if norm.running_mean is not None and (call := by_node.get(inputs[0].grad_fn)):
            call.norm = norm

    def before_neuron(neuron: FSN, inputs: Any) -> None:
        while waiting and neuron.remembers:
            waiting.pop().feeds_memory = True
        while waiting and not neuron.output:
            waiting.pop().next_quantum = quantum_of(neuron.steps, neuron.alpha)

    with ExitStack() as undo:
        for module in model.modules():
            if isinstance(module, _Layer) and _is_plain(module):
                undo.enter_context(module.register_forward_hook(after_layer))
            elif isinstance(module, BatchNorm) and _is_plain(module):
                undo.enter_context(module.register_forward_pre_hook(before_norm))
            elif isinstance(module, FSN):
                undo.enter_context(module.register_forward_pre_hook(before_neuron))
        undo.enter_context(snntorch_internals.resetting_only(model))
        with torch.enable_grad(), spiking(model.requires_grad_()):
            outputs = model(example.clone())
    return calls, norm_calls, count_readers(outputs, Counter())


def _levels_of(x: Tensor, quanta_with_memory: set[Any]) -> tuple[float, int]:
    """The quantum and highest level of ``x``, if integers can stand for it exactly."""
    trains = trains_of(x)
    if len({train.quantum for train in trains}) != 1:
        return _NOT_LEVELS
    quantum, top = trains[0].quantum, sum(2**train.steps - 1 for train in trains)
    is_exact = quantum > 0 and (quantum == shortened(quantum) or quantum in quanta_with_memory)
    return (quantum, top) if is_exact and top <= _HIGHEST_LEVEL else _NOT_LEVELS
