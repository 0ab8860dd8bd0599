"""Watching a model run, and booking each operation to the layer that ran it."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from crest_plugin.energy import costs
from crest_plugin.energy.dense import DenseOperations, DenseWork
from crest_plugin.energy.first_layer import FirstLayer
from crest_plugin.energy.fixed import FixedTensors
from crest_plugin.energy.samples import SampleCounter
from crest_plugin.energy.synaptic import count_synapses
from crest_plugin.energy.tally import Tally
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import (
    input_in,
    is_host_neuron,
    is_multi_step,
    spikes_in,
    with_spikes,
)
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import remembering_neurons
from crest_plugin.nn.spike_mode import emitting
from crest_plugin.nn.spike_tensor import carry, synapses_of, trains_of
from crest_plugin.nn.spike_trains import Train
from crest_plugin.torch_internals import DisableTorchFunction, pop_dispatch_mode, push_dispatch_mode

# A ReLU only tests a sign.
_FREE = frozenset({"relu", "relu_", "relu6", "hardtanh"})
_SHAPE_QUERIES = frozenset({"size", "dim", "numel", "stride", "is_floating_point", "__len__"})
_WAYS_OUT_OF_TORCH = frozenset({"numpy", "__array__", "tolist", "__dlpack__"})
_MOST_UNARY_SPIKES = 16  # an integer LIF neuron's output n stands for n spikes


class Meter(TorchFunctionMode):
    """Fills ``tallies``, one for each module that does any work.

    It sees each torch function that Python calls. Beneath it ``DenseOperations`` sees what those
    run, and also what passes Python by, as TorchScript functions do.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.names = {module: name for name, module in model.named_modules()}
        self.modules = list(self.names)
        for module in self.modules:
            if isinstance(module, torch.jit.ScriptModule):
                remedy = "profile the model before tracing or scripting it"
                raise self._refusal(module, "is TorchScript, which hides its neurons", remedy)
        self.fsns = {m for m in self.modules if isinstance(m, FSN) and not m.output}
        self.lifs = set(filter(is_host_neuron, self.modules))
        self._updates_a_step: dict[nn.Module, int] = {
            neuron: neuron.merge_steps for neuron in remembering_neurons(model)
        }
        self._ours = {*self.fsns, *self._updates_a_step}  # a readout with memory has updates too
        self._neurons = self._ours | self.lifs
        self._has_lif = bool(self.lifs) or any(m.remembers and m.steps == 1 for m in self.fsns)
        # All their work is their update. Neurons with weight matrices also multiply.
        self._plain_neurons = self._ours | {m for m in self.lifs if not _has_matrices(m)}
        self.tallies: dict[nn.Module, Tally] = defaultdict(Tally)
        self.first_layer = FirstLayer()
        self._dense = DenseOperations()
        self._is_dense_watching = False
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
    def counting(self, sample_counter: SampleCounter) -> Iterator[None]:
        """Count one run of the model, on spikes."""
        self._sample_counter = sample_counter
        self._fixed = FixedTensors(self.model)
        self._running = [self.model]
        self._has_left_torch = False
        self.first_layer.start_batch()
        with ExitStack() as undo:
            for module in self.modules:
                undo.enter_context(module.register_forward_pre_hook(self._enter, with_kwargs=True))
                undo.enter_context(module.register_forward_hook(self._leave, prepend=True))
            undo.callback(self._watch_dense, False)
            self._watch_dense(True)
            with emitting(self.fsns, True), self:
                yield
            self._book_dense()

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        module, name = self._running[-1], getattr(func, "__name__", "")
        if not all(issubclass(kind, Tensor) for kind in types):
            return NotImplemented  # a wrapper such as Brevitas's calls again, with tensors
        if name in _SHAPE_QUERIES or module in self._ours:
            return func(*args, **kwargs)
        was_watching = self._is_dense_watching
        try:
            return self._counted_call(func, name, args, kwargs)
        finally:
            self._watch_dense(was_watching)

    def _counted_call(self, func: Any, name: str, args: tuple[Any, ...], kwargs: Any) -> Any:
        module, synapses = self._running[-1], synapses_of(func, args, kwargs)
        if module in self._plain_neurons and not synapses:
            return func(*args, **kwargs)
        self._book_dense()  # what ran since the last function
        operands = _flat_tensors([*args, *kwargs.values()])
        with DisableTorchFunction():
            self._sample_counter.see_function(name, args, kwargs)
            is_fixed = bool(operands) and all(operand in self._fixed for operand in operands)
            is_weight = is_fixed and any(map(self._fixed.is_weight, operands))
            sources = self._fixed.sources(operands)
            # Weights times a stored tensor may be a recurrent layer's work on its state.
            is_fixed = is_fixed and (not synapses or self._fixed.is_weight(synapses.value))
        self._has_left_torch |= name in _WAYS_OUT_OF_TORCH and not is_fixed
        is_folded = name == "batch_norm" and not kwargs.get("training")
        self._watch_dense(not (is_fixed or is_folded or synapses or name in _FREE))
        result = func(*args, **kwargs)
        self._watch_dense(False)

        results = _flat_tensors([result])
        with DisableTorchFunction():
            if is_fixed or (not operands and _is_constant(name, results)):
                self._fixed.add(results, is_weight, sources)
            elif name != "__get__":
                self._fixed.discard(operands[:1] if name == "__setitem__" else results)
            if synapses and not is_fixed:
                tally = self.tallies[module]
                before = tally.counts()
                count_synapses(synapses, result, tally, self._has_lif)
                self.first_layer.see_synapses((module, sources), tally.counts() - before)
        if results and trains_of(results[0]):
            self._dense.take()  # routing spikes is free
        self._book_dense(sources)
        return result

    def _watch_dense(self, watch: bool) -> None:
        """Switch ``DenseOperations`` on or off. It slows what it sees, and bars our kernels."""
        if watch and not self._is_dense_watching:
            push_dispatch_mode(self._dense)
        elif self._is_dense_watching and not watch:
            pop_dispatch_mode()
        self._is_dense_watching = watch

    def _book_dense(self, sources: frozenset[int] = frozenset()) -> None:
        """``sources`` stand for the weights used, which tell one module's layers apart."""
        module, work = self._running[-1], self._dense.take()
        if work is None:
            return
        if module in self.lifs:  # the rest is the neuron's update
            work = DenseWork(macs=work.macs)
        if work.uncountable:
            remedy = "profile the layers around it"
            if "quantize" in work.uncountable:
                remedy = "profile the model before quantising it"
            raise self._refusal(module, f"runs {work.uncountable}, of unknown cost", remedy)
        if work.imports_array and self._has_left_torch:
            raise self._refusal(module, "computes outside torch", "move that out of the model")
        if work.macs or work.additions or work.multiplications:
            tally = self.tallies[module]
            tally.macs += work.macs
            tally.paper_energy_mj += costs.paper_ann_mj(work.macs)
            tally.other_additions += work.additions
            tally.other_multiplications += work.multiplications
        if work.macs:
            self.first_layer.see_synapses((module, sources), Counter(macs=work.macs))

    def _refusal(self, module: nn.Module, cause: str, remedy: str) -> InputError:
        layer = f"layer {self.names[module]!r}" if self.names[module] else "the model"
        kind = type(module).__name__
        return InputError(f"profile cannot count {layer} ({kind}): it {cause}; {remedy}")

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._book_dense()
        given = input_in(args, kwargs)
        if isinstance(given, Tensor):
            with DisableTorchFunction():
                self._sample_counter.see_layer(module, given, module in self._neurons)
        # A neuron's parts, such as its surrogate function, belong to the neuron's update.
        self._running.append(self._running[-1] if self._running[-1] in self._neurons else module)
        self._watch_dense(self._running[-1] not in self._plain_neurons)

    def _leave(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        self._watch_dense(False)
        self._book_dense()
        self._running.pop()
        sample_dims = 2 if is_multi_step(module) else 1
        with DisableTorchFunction():
            if module in self._neurons:
                output = self._count_neuron(module, output, sample_dims)
            elif isinstance(module, nn.ReLU | nn.ReLU6):
                self.tallies[module].note_activity((output > 0).byte(), 1, sample_dims)
        self._watch_dense(self._running[-1] not in self._plain_neurons)
        return output

    def _count_neuron(self, neuron: nn.Module, output: Any, sample_dims: int) -> Any:
        tally, spikes = self.tallies[neuron], spikes_in(output)
        before = tally.counts()
        tally.lif_updates += spikes.numel() * self._updates_a_step.get(neuron, 0)
        if isinstance(neuron, FSN) and not neuron.output:
            self._count_fsn(neuron, spikes, sample_dims)
        elif neuron in self.lifs:
            output = with_spikes(output, self._count_lif(neuron, spikes, sample_dims))
        self.first_layer.see_neuron(neuron, tally.counts() - before)
        return output

    def _count_fsn(self, neuron: FSN, value: Tensor, sample_dims: int) -> None:
        (train,) = trains_of(value)
        tally = self.tallies[neuron]
        tally.note_activity(train.spike_counts, train.steps, sample_dims)
        if neuron.remembers and train.steps == 1:  # it is a LIF neuron, whose update also fires
            carry(value, (replace(train, from_lif=True),))
        else:
            tally.fsn_updates += value.numel() * train.steps
            # Each merged update has the same share of the levels, and the rest are never reached.
            updates = self._updates_a_step.get(neuron, 1)
            saturated = train.levels == (2**train.steps - 1) // updates * updates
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
        trains = [Train((counts > n).byte(), 1, 1.0, from_lif=True) for n in range(most)]
        return carry(spikes, tuple(trains))


def _has_matrices(neuron: nn.Module) -> bool:
    return any(weight.ndim > 1 for weight in neuron.parameters())


def _flat_tensors(values: Iterable[Any]) -> list[Tensor]:
    """The tensors among a torch function's arguments or results, some of which may be lists.

    It runs twice for each function, and ``tensors_in`` takes several times as long.
    """
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += _flat_tensors(value)
    return tensors


def _is_constant(factory: str, results: list[Tensor]) -> bool:
    """Whether tensors made from no other are of the kind that helps to prepare weights."""
    return factory == "eye" or all(result.numel() == 1 for result in results)
