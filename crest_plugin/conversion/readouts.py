"""Finding a network's final neurons: those whose spikes reach its output and no further layer."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from crest_plugin.conversion.replacements import is_candidate
from crest_plugin.nn import synapse


class DataFlow(TorchFunctionMode):
    """Follows spikes through one forward pass, by the graph that autograd records."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[Any, nn.Module] = {}
        self.consumed: set[Any] = set()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in synapse.NAMES:
            self.consume((args, kwargs))
        return func(*args, **(kwargs or {}))

    def consume(self, tensors: Any) -> None:
        """Note that a layer or a neuron read these."""
        _walk(tensors, self.consumed)

    def mark(self, neuron: nn.Module, spikes: Tensor) -> Tensor:
        """The same spikes, traceable to ``neuron``."""
        marked = spikes.detach().requires_grad_().clone()
        self.sources[marked.grad_fn] = neuron
        return marked

    def final_neurons(self, outputs: Any) -> set[nn.Module]:
        """The neurons that feed the model's ``outputs`` and nothing else."""
        reached = _walk(outputs, set())
        feeding = {neuron for node, neuron in self.sources.items() if node in reached}
        return feeding - {neuron for node, neuron in self.sources.items() if node in self.consumed}


def _walk(tensors: Any, seen: set[Any]) -> set[Any]:
    pending = [leaf.grad_fn for leaf in tree_leaves(tensors) if isinstance(leaf, torch.Tensor)]
    while pending:
        node = pending.pop()
        if node is not None and node not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
    return seen


def defined_last(model: nn.Module) -> tuple[nn.Module | None, bool]:
    """The neuron defined after all weights, if any, and whether that shows that it runs last.

    It does when the neuron ends a ``Sequential``, or pairs off with the layers before it as in
    ``fc1, lif1, fc2, lif2`` or ``fc1, fc2, lif1, lif2``. In ``fc1, fc2, lif`` it may run between.
    """
    parts = [m for m in _in_order(model) if is_candidate(m) or _has_weights(m)]
    kinds = "".join("n" if is_candidate(part) else "w" for part in parts)
    ending = re.search("(w+)(n+)$", kinds)
    if not ending:
        return None, False
    last, paired = parts[-1], len(ending[2]) >= len(ending[1])
    return last, parts.count(last) == 1 and (paired or _ends_sequence(model, last))


def _in_order(model: nn.Module) -> Iterable[nn.Module]:
    return (module for _, module in model.named_modules(remove_duplicate=False))


def _has_weights(module: nn.Module) -> bool:
    return any(weight.ndim > 1 for weight in module.parameters(recurse=False))


def _ends_sequence(model: nn.Module, neuron: nn.Module) -> bool:
    """Whether only ``Sequential``s, or wrappers of one child, stand between model and neuron."""
    while model is not neuron:
        children = list(model.children())
        if not isinstance(model, nn.Sequential) and len(children) > 1:
            return False
        model = next(child for child in children if neuron in child.modules())
    return True
