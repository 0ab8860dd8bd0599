"""Watching a model run, and booking each operation to the layer that ran it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from crest_plugin.energy import costs
from crest_plugin.energy.dense import DenseOperations
from crest_plugin.energy.synaptic import count_synapses
from crest_plugin.energy.tally import Tally
from crest_plugin.inspection.hosts import is_host_neuron, is_multi_step, spikes_in, with_spikes
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_mode import emitting
from crest_plugin.nn.spike_tensor import carry, synapses_of, trains_of
from crest_plugin.nn.trains import Train

# A ReLU only tests a sign, and the rest ask about a tensor without computing.
_FREE = frozenset({"relu", "relu_", "relu6", "hardtanh", "__get__", "size", "dim"})
_MOST_UNARY_SPIKES = 16  # an integer LIF neuron's output n stands for n spikes


class Meter(TorchFunctionMode):
    """Fills ``tallies``, one for each module that does any work."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.modules = list(model.modules())
        self.fsns = {m for m in self.modules if isinstance(m, FSN) and not m.output}
        self.lifs = set(filter(is_host_neuron, self.modules))
        self.tallies: dict[nn.Module, Tally] = defaultdict(Tally)
        self.batch_size_seen: int | None = None
        self._running: list[nn.Module] = []
        self._one_pass_values: dict[nn.Module, deque[Tensor]] = defaultdict(deque)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Keep each FSN's one-pass values, to compare the run on spikes with."""

        def remember(neuron: nn.Module, inputs: Any, output: Any) -> None:
            self._one_pass_values[neuron].append(spikes_in(output).clone())

        self._one_pass_values.clear()
        with ExitStack() as undo:
            for neuron in self.fsns:
                undo.enter_context(neuron.register_forward_hook(remember))
            with emitting(self.fsns, False):
                yield

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count one run of the model, on spikes."""
        self.batch_size_seen, self._running = None, [self.model]
        with ExitStack() as undo:
            for module in self.modules:
                undo.enter_context(module.register_forward_pre_hook(self._enter))
                undo.enter_context(module.register_forward_hook(self._leave, prepend=True))
            with emitting(self.fsns, True), self:
                yield

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        module, name = self._running[-1], getattr(func, "__name__", "")
        folded = name == "batch_norm" and not kwargs.get("training")
        if folded or name in _FREE or module in self.fsns:
            return func(*args, **kwargs)
        if synapses := synapses_of(func, args, kwargs):
            result = func(*args, **kwargs)
            with torch._C.DisableTorchFunction():
                count_synapses(synapses, result, self.tallies[module], bool(self.lifs))
            return result
        if module in self.lifs:
            return func(*args, **kwargs)
        with DenseOperations() as dense:
            result = func(*args, **kwargs)
        first = result[0] if isinstance(result, tuple) and result else result
        if (dense.macs or dense.additions or dense.multiplications) and not trains_of(first):
            tally = self.tallies[module]
            tally.macs += dense.macs
            tally.paper_energy_mj += costs.paper_ann_mj(dense.macs)
            tally.other_additions += dense.additions
            tally.other_multiplications += dense.multiplications
        return result

    def _enter(self, module: nn.Module, inputs: tuple[Any, ...]) -> None:
        is_neuron = module in self.fsns or module in self.lifs
        if self.batch_size_seen is None and inputs and isinstance(inputs[0], Tensor):
            if is_multi_step(module) and inputs[0].ndim > 1:
                self.batch_size_seen = inputs[0].shape[1]
            elif is_neuron and inputs[0].ndim > 0:
                self.batch_size_seen = inputs[0].shape[0]
        # A neuron's parts, such as its surrogate function, belong to the neuron's update.
        self._running.append(self._running[-1] if self._running[-1] in self.lifs else module)

    def _leave(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        self._running.pop()
        sample_dims = 1 + is_multi_step(module)
        with torch._C.DisableTorchFunction():
            if module in self.fsns:
                self._count_fsn(module, spikes_in(output), sample_dims)
            elif module in self.lifs:
                return with_spikes(output, self._count_lif(module, spikes_in(output), sample_dims))
            elif isinstance(module, nn.ReLU | nn.ReLU6):
                self.tallies[module].note_activity((output > 0).byte(), 1, sample_dims)
        return output

    def _count_fsn(self, neuron: nn.Module, value: Tensor, sample_dims: int) -> None:
        (train,) = trains_of(value)
        tally = self.tallies[neuron]
        tally.note_activity(train.spike_counts, train.steps, sample_dims)
        tally.fsn_updates += value.numel() * train.steps
        saturated = train.levels == 2**train.steps - 1
        tally.saturated = (tally.saturated or 0) + int(saturated.count_nonzero())
        earlier = self._one_pass_values[neuron]
        # A model whose control flow depends on values may call a neuron differently on spikes.
        if earlier and (one_pass := earlier.popleft()).shape == value.shape:
            tally.agreeing = (tally.agreeing or 0) + int((one_pass == value).count_nonzero())

    def _count_lif(self, neuron: nn.Module, spikes: Tensor, sample_dims: int) -> Tensor:
        """Count the neuron, and return its output as spike trains if that is what it is."""
        tally = self.tallies[neuron]
        tally.lif_updates += spikes.numel()
        counts = spikes.clamp(0, _MOST_UNARY_SPIKES).to(torch.uint8)
        if not (counts == spikes).all():
            return spikes
        tally.note_activity(counts, 1, sample_dims)
        most = max(1, int(counts.max()))
        return carry(spikes, tuple(Train((counts > n).byte(), 1, 1.0, True) for n in range(most)))
