"""What all few-spikes neurons with memory share, and resetting or detaching a model's."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.checks import whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn import few_spikes
from crest_plugin.nn.dynamics import Dynamics, Setting, run_steps
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.sequence import run_sequence
from crest_plugin.nn.spike_tensor import emit_counted, plain

MOST_MERGED = 1000
_ROUNDED_ALPHA = 2**-7  # an integer network holds it to eight bits


class Remembering(FSN):
    """An FSN that carries a state while ``remembers`` is set. A subclass says how, and keeps it.

    A *graded* one has the quantum as its threshold. A *counting* one has a host's threshold, and
    a level is one of that host's spikes: it is worth α·2⁻ᴷ = 1 / ``merge_steps``.

    Attributes:
        state_names: The attributes that hold the state. At rest none of them has elements.
    """

    state_names: tuple[str, ...] = ()
    counts = False
    merge_steps = 1
    reset_call = "crest.reset(model)"  # for messages

    def dynamics(self, step: Tensor) -> Dynamics:
        """The settings as they are now, for a ``step`` of this shape."""
        raise NotImplementedError

    def reset_state(self) -> None:
        """Return to rest."""
        raise NotImplementedError

    def detach_state(self) -> None:
        """Keep the state, but cut its gradient off."""
        for name in self.state_names:
            if isinstance(state := getattr(self, name), Tensor):
                setattr(self, name, state.detach())

    def asks_for_grades(self, alpha: float | None, merge_steps: int) -> bool:
        """Whether an adapter was given a setting that only a graded neuron has."""
        is_graded = alpha is not None or self.log_gain is not None or self.rule != "conjoint"
        if is_graded and merge_steps != 1:
            raise InputError(
                "merge_steps counts spikes, so alpha, learn_alpha and rule do not apply"
            )
        return is_graded

    def start_counting(self, merge_steps: int, steps: int | None, worth: float = 1.0) -> None:
        """Count spikes of this ``worth``, in K = ``steps`` bits or in as few as hold them."""
        self.merge_steps = whole_number("merge_steps", merge_steps, high=MOST_MERGED)
        self.steps = self.merge_steps.bit_length() if steps is None else steps
        self._base_alpha = worth / self.merge_steps * 2**self.steps
        self._worth, self.counts, self.remembers = worth, True, True
        _ = self.top  # refuses too few bits

    @property
    def top(self) -> int:
        """The highest level of one update."""
        if 2**self.steps <= self.merge_steps:
            raise InputError(
                f"steps={self.steps} cannot count the spikes of {self.merge_steps} merged steps; "
                f"omit it, or give at least {self.merge_steps.bit_length()}"
            )
        return (2**self.steps - 1) // self.merge_steps

    def settings(self, step: Tensor) -> tuple[Dynamics, Setting]:
        """The dynamics that run, which a readout changes, and the factor on the sum of updates."""
        dynamics = self.dynamics(step)
        if not self.output:
            return dynamics, self.quantum
        readout = dynamics._replace(is_readout=True, reset="none", resets_late=False)
        return readout, 1 / self.merge_steps

    def over_time(
        self, currents: Tensor, state: Any, keeps_all: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The values of ``currents`` ``[T, ...]``, and the last state or, if it keeps all, each."""
        currents = plain(currents)
        if not currents.ndim or not len(currents):
            raise InputError(
                f"a sequence [T, ...] needs a step, and this is {list(currents.shape)}"
            )
        if not currents.is_floating_point():
            currents = currents.to(torch.get_default_dtype())
        dtype, (dynamics, unit) = currents.dtype, self.settings(currents[0])
        state = self.state_for(currents[0], state, dynamics.rest)
        if self._emits_spikes:
            currents = few_spikes.at_least_float32(currents)  # so that the values tell the levels
        if keeps_all:
            values, states = run_steps(currents, state, dynamics, unit)
            state = torch.stack(states)
        else:
            values, state = run_sequence(currents, state, dynamics, unit)
        return self._sent(values, dtype), state

    def one_step(self, current: Tensor, state: Any) -> tuple[Tensor, Tensor]:
        """The value of ``current``, and the next state."""
        values, state = self.over_time(plain(current).unsqueeze(0), state)
        return values.squeeze(0), state

    def state_for(self, step: Tensor, state: Any, rest: float = 0.0) -> Tensor | None:
        """The state to go on from, or None for rest. One of another shape must be at rest."""
        if not isinstance(state, Tensor):
            is_at_rest = state is None or state == rest
            return None if is_at_rest else few_spikes.at_least_float32(torch.full_like(step, state))
        if state.shape == step.shape:
            return plain(state).to(step.device, torch.promote_types(step.dtype, torch.float32))
        if state.numel() and (state != rest).any():
            raise InputError(
                f"this {type(self).__name__} remembers a step of {list(state.shape)}, and is given "
                f"one of {list(step.shape)}; call {self.reset_call} before each new batch"
            )
        return None

    def _sent(self, values: Tensor, dtype: torch.dtype) -> Tensor:
        if self._emits_spikes and not self.output:
            quantum = few_spikes.quantum_of(self.steps, self.alpha)
            return emit_counted(values, self.steps, quantum, dtype)
        return values.to(dtype)

    def _live_alpha(self) -> few_spikes.Alpha:
        if self.counts and not self._saves_alpha:  # it follows a change of K
            return self._worth / self.merge_steps * 2**self.steps
        return super()._live_alpha()

    def set_extra_state(self, state: Tensor | float) -> None:
        if self.counts and not math.isclose(float(state), self.alpha, rel_tol=_ROUNDED_ALPHA):
            raise InputError(
                f"α = {float(state):.4g} is for a graded neuron, and this one counts spikes; for "
                "weights trained without memory, give the neuron decay=0, or convert memory=False"
            )
        super().set_extra_state(state)

    def spikes(self, u: Tensor) -> Tensor:
        if self.remembers and self.counts:
            raise InputError("a counting neuron's spikes depend on its state; use crest.record")
        return super().spikes(u)

    def extra_repr(self) -> str:
        if not self.counts:
            return super().extra_repr()
        described = f"steps={self.steps}, merge_steps={self.merge_steps}"
        return f"{described}, output=True" if self.output else described


def reset(model: nn.Module) -> None:
    """Return every few-spikes neuron with memory to rest. Call it before each new batch.

    Example:
        >>> neuron = crest.FSN(steps=2, alpha=4.0, decay=0.5)
        >>> neuron(torch.tensor([2.0])), neuron(torch.tensor([0.0]))
        (tensor([2.]), tensor([1.]))
        >>> crest.reset(neuron)
        >>> neuron(torch.tensor([0.0]))
        tensor([0.])
    """
    for neuron in remembering_neurons(model):
        neuron.reset_state()
    if getattr(model, "is_exported", False):  # ONNX Runtime runs its neurons
        model.reset()  # type: ignore[operator]


def detach(model: nn.Module) -> None:
    """Keep every few-spikes neuron's state but cut its gradient off, as between chunks."""
    for neuron in remembering_neurons(model):
        neuron.detach_state()


def remembering_neurons(model: nn.Module) -> Iterator[Remembering]:
    """The model's few-spikes neurons that carry a state."""
    return (m for m in model.modules() if isinstance(m, Remembering) and m.remembers)
