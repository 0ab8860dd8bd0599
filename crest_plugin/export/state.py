"""The state that a network carries from one call to the next, as inputs and outputs of a call."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection import snntorch_internals, spikingjelly_internals
from crest_plugin.inspection.graph import tensors_in
from crest_plugin.inspection.hosts import input_in, is_multi_step
from crest_plugin.inspection.inputs import forked_random_state
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import Remembering, remembering_neurons, reset
from crest_plugin.storage.onnx_model import StatePort


@dataclass(frozen=True)
class State:
    """One tensor of a neuron's state. ``shape`` starts with the example's batch size."""

    layer: str
    neuron: Remembering
    attribute: str
    shape: torch.Size
    rest: float

    @property
    def port(self) -> StatePort:
        """How the file describes it."""
        name = f"{self.layer}.{self.attribute}".lstrip(".")
        return StatePort(f"state.{name}", f"next_state.{name}", list(self.shape[1:]), self.rest)

    def now(self) -> Any:
        """What the neuron holds."""
        return getattr(self.neuron, self.attribute)


def carried_states(network: nn.Module, example: Tensor) -> list[State]:
    """The states that a call leaves to the next. One that starts by resetting leaves none."""
    if not any(remembering_neurons(network)):
        return []
    probe = example + torch.linspace(0.5, 1.5, example.numel()).view(example.shape)
    output, states = _run(network, probe), _held_states(network)
    potentials = [state.now() for state in states]
    _refuse_other_memories(network)

    output_again = _run(network, probe)
    differing = [s for s, old in zip(states, potentials, strict=True) if not s.now().equal(old)]
    if differing or not all(map(torch.equal, tensors_in(output), tensors_in(output_again))):
        where = f"{differing[0].layer} is fed" if differing else "its output comes"
        raise InputError(
            f"the model keeps a state outside its neurons, from which {where}; "
            "let each neuron keep its own, as with init_hidden=True"
        )
    _run(network, probe, poisoned=states)
    return [state for state in states if state.now().isnan().any()]


def axes_of_samples_and_time(
    network: nn.Module, example: Tensor, batch_dim: int | None
) -> tuple[int, int | None]:
    """The input's axis of samples, unless it is given, and that of a multi-step neuron's time."""
    if not any(remembering_neurons(network)) or example.ndim < 2:
        return batch_dim or 0, None
    neuron, given = next(iter(neuron_calls(network, example)), (network, example))
    has_time, sizes = is_multi_step(neuron), example.shape[:2]
    if batch_dim is None:
        is_time_first = given.shape[:2] == sizes if has_time else sizes[0] != len(given) == sizes[1]
        batch_dim = int(is_time_first)
    takes_time = has_time and batch_dim in (0, 1) and len(given) == sizes[1 - batch_dim]
    return batch_dim, 1 - batch_dim if takes_time else None


@contextmanager
def state_passed_through(network: nn.Module, states: Sequence[State]) -> Iterator[None]:
    """A block in which ``network(frames, states)`` gives its outputs and then the next states."""
    forward, neurons = network.forward, list(remembering_neurons(network))
    reset(network)
    at_rest = [(n, name, getattr(n, name)) for n in neurons for name in n.state_names]
    for neuron, name, rest in at_rest:
        if isinstance(rest, Tensor):  # a buffer, to which the tracer would write in place
            delattr(neuron, name)
            setattr(neuron, name, rest)

    def stateless_forward(frames: Tensor, given: list[Tensor]) -> tuple[Tensor, ...]:
        with ExitStack() as undo:
            for setting in at_rest:
                undo.callback(setattr, *setting)
            for state, tensor in zip(states, given, strict=True):
                setattr(state.neuron, state.attribute, tensor)
            return *_outputs_in(forward(frames)), *(state.now() for state in states)

    vars(network)["forward"] = stateless_forward
    try:
        yield
    finally:
        del vars(network)["forward"]


def _outputs_in(output: Any) -> list[Tensor]:
    """The tensors, with a list of steps as one, which is how ``Feeding`` reads it."""
    is_several = isinstance(output, tuple) or (isinstance(output, list) and len(output) == 2)
    outputs = []
    for part in output if is_several else [output]:
        tensors = tensors_in(part)
        is_steps = isinstance(part, list) and len({tensor.ndim for tensor in tensors}) == 1
        is_steps = is_steps and all(tensor.shape == tensors[0].shape for tensor in tensors)
        outputs += [torch.stack(tensors)] if is_steps else tensors
    return outputs


def neuron_calls(network: nn.Module, frames: Tensor) -> list[tuple[nn.Module, Tensor]]:
    """Each call of a neuron with memory, with its input."""
    calls = []

    def note(neuron: nn.Module, args: Any, kwargs: Any) -> None:
        calls.append((neuron, input_in(args, kwargs)))

    with ExitStack() as undo:
        for neuron in remembering_neurons(network):
            undo.enter_context(neuron.register_forward_pre_hook(note, with_kwargs=True))
        _run(network, frames)
    return calls


@torch.no_grad()
def _run(network: nn.Module, frames: Tensor, poisoned: Sequence[State] = ()) -> Any:
    """A call from rest, but for states that start as NaN, which nothing but a reset gets rid of."""
    reset(network)
    for state in poisoned:
        setattr(state.neuron, state.attribute, torch.full(state.shape, math.nan))
    with forked_random_state(network), snntorch_internals.resetting_only(network):
        return network(frames.clone())


def _held_states(network: nn.Module) -> list[State]:
    states = []
    for layer, neuron in network.named_modules():
        if not (isinstance(neuron, Remembering) and neuron.remembers):
            continue
        for attribute in neuron.state_names:
            held = getattr(neuron, attribute)
            if isinstance(held, Tensor) and held.numel():
                rest = neuron.dynamics(held).rest
                states.append(State(layer, neuron, attribute, held.shape, rest))
    return states


def _refuse_other_memories(network: nn.Module) -> None:
    for name, module in network.named_modules():
        is_other = spikingjelly_internals.has_state(module) and not isinstance(module, FSN)
        if is_other and tensors_in(list(module.memories())):
            raise InputError(
                f"{name or 'the model'} ({type(module).__name__}) keeps a state that is no "
                "neuron's, which cannot be exported; replace that layer"
            )
