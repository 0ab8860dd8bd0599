"""Finding a network's final neurons: those whose spikes reach its output and no further layer."""

from collections import Counter
from itertools import groupby
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from crest_plugin.conversion.replacements import is_candidate
from crest_plugin.inspection.graph import count_readers
from crest_plugin.nn import synapse


class DataFlow(TorchFunctionMode):
    """Follows spikes through one forward pass, by the graph that autograd records."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[Any, nn.Module] = {}
        self.consumed: Counter[Any] = Counter()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in synapse.NAMES:
            self.consume((args, kwargs))
        return func(*args, **(kwargs or {}))

    def consume(self, tensors: Any) -> None:
        """Note that a layer or a neuron read these."""
        count_readers(tensors, self.consumed)

    def mark(self, neuron: nn.Module, spikes: Tensor) -> Tensor:
        """The same spikes, traceable to ``neuron``."""
        marked = spikes.detach().requires_grad_().clone()
        self.sources[marked.grad_fn] = neuron
        return marked

    def final_neurons(self, outputs: Any) -> set[nn.Module]:
        """The neurons that feed the model's ``outputs`` and nothing else."""
        reached = count_readers(outputs, Counter())
        feeding = {neuron for node, neuron in self.sources.items() if node in reached}
        return feeding - {neuron for node, neuron in self.sources.items() if node in self.consumed}


def defined_last(model: nn.Module) -> tuple[nn.Module | None, bool]:
    """The neuron defined after all weights, if any, and whether that shows that it runs last.

    It does when the neuron ends a ``Sequential``, or pairs off with the layers before it as in
    ``fc1, lif1, fc2, lif2`` or ``fc1, fc2, lif1, lif2``. In ``fc1, fc2, lif`` it may run between.
    """
    modules = [module for _, module in model.named_modules(remove_duplicate=False)]
    layers = [module for module in modules if is_candidate(module) or _has_weights(module)]
    runs = [list(run) for _, run in groupby(layers, is_candidate)]  # weights and neurons in turn
    if len(runs) < 2 or not is_candidate(layers[-1]):
        return None, False
    weighted, neurons = runs[-2:]
    last = neurons[-1]
    is_paired = len(neurons) >= len(weighted)
    return last, layers.count(last) == 1 and (is_paired or _ends_sequence(model, last))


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
