"""Finding how many synapses each neuron's spike reaches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from crest_plugin.energy.dense import macs_of
from crest_plugin.inspection.graph import tensors_in
from crest_plugin.inspection.hosts import fresh_state, input_in, spikes_in
from crest_plugin.inspection.inputs import evaluating, forked_random_state
from crest_plugin.nn.spike_mode import uncompiled
from crest_plugin.torch_internals import TorchDispatchMode, is_in_autograd_function

Shares = dict[nn.Module, float]  # the part of a tensor's elements that each neuron's spikes reach


class FanOuts(NamedTuple):
    """What a dry run showed."""

    by_neuron: dict[nn.Module, float]  # dense synaptic operations for each output, if any
    trained: set[nn.Module]  # those neurons whose input needs a gradient


def find_fan_outs(
    model: nn.Module, neurons: Iterable[nn.Module], run: Callable[[], object]
) -> FanOuts:
    """Follow the outputs of ``neurons`` while ``run`` calls ``model``, which is left as it was."""
    follower = _Follower()
    with ExitStack() as undo:
        for neuron in neurons:
            undo.enter_context(neuron.register_forward_hook(follower.mark, with_kwargs=True))
        for block in (uncompiled(), evaluating(model), forked_random_state(model)):
            undo.enter_context(block)
        with fresh_state(model), torch.enable_grad(), follower:
            run()
    by_neuron = {m: total / follower.outputs[m] for m, total in follower.operations.items()}
    return FanOuts(by_neuron, follower.trained & by_neuron.keys())


def is_trained(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a neuron that is called so has weights before it that learn."""
    # A reentrant checkpoint hides the answer, and is refused once a gradient reaches it.
    return input_in(args, kwargs).requires_grad or is_in_autograd_function()


class _Follower(TorchDispatchMode):
    """Passes a neuron's mark from tensor to tensor, until it meets synapses."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: Counter[nn.Module] = Counter()
        self.operations: dict[nn.Module, float] = defaultdict(float)
        self.trained: set[nn.Module] = set()
        self._shares = WeakIdKeyDictionary()  # by storage, so that views have them too

    def mark(self, neuron: nn.Module, args: Any, kwargs: Any, output: Any) -> None:
        spikes = spikes_in(output)
        self.outputs[neuron] += spikes.numel()
        self._shares[spikes.untyped_storage()] = {neuron: 1.0}
        if is_trained(args, kwargs):
            self.trained.add(neuron)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name, shares = func.overloadpacket.__name__.strip("_"), Shares()
        for operand in _with_elements(args):
            for neuron, share in self._shares.get(operand.untyped_storage(), {}).items():
                if name in ("cat", "stack"):
                    part = share * operand.numel() / result.numel()
                    shares[neuron] = shares.get(neuron, 0.0) + part
                else:
                    shares[neuron] = max(share, shares.get(neuron, 0.0))
        if shares and (macs := macs_of(name, args, result)):
            for neuron, share in shares.items():
                self.operations[neuron] += share * macs
        elif shares:
            for tensor in _with_elements(result):
                self._shares[tensor.untyped_storage()] = shares
        return result


def _with_elements(tree: Any) -> list[Tensor]:
    return [t for t in tensors_in(tree) if t.layout == torch.strided and t.numel()]
