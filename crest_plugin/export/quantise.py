"""Turning a few-spikes network into an integer network."""

import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from crest_plugin.conversion.copying import copy_with
from crest_plugin.errors import InputError
from crest_plugin.export.layers import IntegerSynapses
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_mode import spiking
from crest_plugin.nn.spike_tensor import trains_of
from crest_plugin.tasks.segmentation.network import Segmenter

_SYNAPSES = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)
_HIGHEST_LEVEL = 127  # AVX2 sums two products of an input and a weight in 16 bits
_ALPHA_BITS = 8


@dataclass
class _Call:
    """One call of a layer with weights."""

    levels: tuple[float, int]  # the input's quantum and highest level, or 1 and 0
    node: Any  # of its output in the autograd graph
    norm: nn.Module | None = None  # that reads the output
    next_quantum: float | None = None


def quantised(model: nn.Module, example: Tensor | None = None) -> nn.Module:
    """A copy on the CPU with BatchNorm folded and 8-bit weights: the network that is exported.

    Every neuron in it has the same level on spikes as in one pass, in float32. Each α is rounded to
    eight significant bits, so that levels times their quantum are exact.

    Args:
        model: A network of few-spikes neurons.
        example: One input batch. A model from ``crest.load`` needs none.
    """
    _refuse_inexpressible(model)
    example = example_for(model, example)
    model = copy_with(model, {}).to("cpu", torch.float32).eval()
    for neuron in model.modules():
        if isinstance(neuron, FSN):
            mantissa, exponent = math.frexp(neuron.alpha)
            neuron.log_gain = None
            neuron.alpha = math.ldexp(round(mantissa * 2**_ALPHA_BITS), exponent - _ALPHA_BITS)
    calls, norm_calls, readers = _rehearsed(model, example)
    substitutes: dict[nn.Module, nn.Module] = {}
    for layer, own in calls.items():
        # A layer that is called several times must be in the same place each time.
        norms, levels = {call.norm for call in own}, {call.levels for call in own}
        norm = norms.pop() if len(norms) == 1 else None
        if norm and (norm_calls[norm] != len(own) or any(readers[c.node] != 1 for c in own)):
            norm = None
        quantum, top = levels.pop() if len(levels) == 1 else (1.0, 0)
        substitutes[layer] = IntegerSynapses(layer, norm, quantum, top, own[0].next_quantum)
        substitutes |= {norm: nn.Identity()} if norm else {}
    return copy_with(model, substitutes).requires_grad_(False).eval()


def example_for(model: Any, example: Tensor | None) -> Tensor:
    """``example`` in float32 on the CPU, or else two empty frames of the model's transform."""
    if example is not None:
        return torch.as_tensor(example).detach().to("cpu", torch.float32)
    if not hasattr(model, "card"):
        raise InputError("this model is not from crest.load, so pass an example input")
    return torch.zeros(2, model.transform.n_channels, *model.transform.frame_size)


def _refuse_inexpressible(model: nn.Module) -> None:
    for name, module in model.named_modules():
        kind = f"{name or 'the model'} ({type(module).__name__})"
        if is_host_neuron(module):
            raise InputError(f"{kind} is no few-spikes neuron; export crest.convert(model) instead")
        if isinstance(module, Segmenter):
            raise InputError(f"{kind} works on lists of events, which no export format has")
        if not all(weight.isfinite().all() for weight in module.parameters(recurse=False)):
            raise InputError(f"{kind} has weights that are not finite; train it again")


def _is_plain(module: nn.Module, kinds: Any) -> bool:
    """Whether it computes what torch's own layer does. SpikingJelly's only add a time axis."""
    owners = ("torch.nn.", "spikingjelly.activation_based.layer")
    is_own = type(module).forward.__module__.startswith(owners)
    padding = getattr(module, "_reversed_padding_repeated_twice", [])
    is_zero_padded = getattr(module, "padding_mode", "zeros") == "zeros"
    is_usual = is_own and is_zero_padded and padding[::2] == padding[1::2]
    return isinstance(module, kinds) and is_usual and not module._forward_hooks


def _rehearsed(
    model: nn.Module, example: Tensor
) -> tuple[dict[nn.Module, list[_Call]], Counter[nn.Module], Counter[Any]]:
    """Each layer's calls, the number of each BatchNorm's, and how often each output is read."""
    calls: dict[nn.Module, list[_Call]] = defaultdict(list)
    norm_calls: Counter[nn.Module] = Counter()
    by_node: dict[Any, _Call] = {}
    waiting: list[_Call] = []

    def after_layer(layer: nn.Module, inputs: Any, output: Tensor) -> None:
        call = _Call(_levels_of(inputs[0]), output.grad_fn)
        calls[layer].append(call)
        waiting.append(call)
        if not isinstance(layer, nn.Linear) or output.ndim == 2:  # else channels are another axis
            by_node[call.node] = call

    def before_norm(norm: Any, inputs: Any) -> None:
        norm_calls[norm] += 1
        if norm.running_mean is not None and (call := by_node.get(inputs[0].grad_fn)):
            call.norm = norm

    def before_neuron(neuron: Any, inputs: Any) -> None:
        while waiting and not neuron.output:
            waiting.pop().next_quantum = neuron.alpha / 2**neuron.steps

    with ExitStack() as undo:
        for module in model.modules():
            if _is_plain(module, _SYNAPSES):
                undo.enter_context(module.register_forward_hook(after_layer))
            elif _is_plain(module, nn.modules.batchnorm._BatchNorm):
                undo.enter_context(module.register_forward_pre_hook(before_norm))
            elif isinstance(module, FSN):
                undo.enter_context(module.register_forward_pre_hook(before_neuron))
        with torch.enable_grad(), spiking(model.requires_grad_()):
            outputs = model(example.clone())
    nodes = [leaf.grad_fn for leaf in tree_leaves(outputs) if isinstance(leaf, Tensor)]
    readers: Counter[Any] = Counter()
    while nodes:
        readers[node := nodes.pop()] += 1
        if node and readers[node] == 1:
            nodes += [earlier for earlier, _ in node.next_functions]
    return calls, norm_calls, readers


def _levels_of(x: Tensor) -> tuple[float, int]:
    trains = trains_of(x)
    top = sum(2**train.steps - 1 for train in trains)
    quanta = {train.quantum for train in trains}
    is_exact = len(quanta) == 1 and (math.frexp(min(quanta))[0] * 2**_ALPHA_BITS).is_integer()
    return (
        (quanta.pop(), top) if is_exact and min(quanta) > 0 and top <= _HIGHEST_LEVEL else (1.0, 0)
    )
