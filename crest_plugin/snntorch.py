"""The few-spikes neuron and the conjoint surrogate for snnTorch."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import snntorch
import torch
from torch import Tensor

from crest_plugin.nn.few_spikes import check_settings, quantum_of
from crest_plugin.nn.fsn import FSN, Rule
from crest_plugin.nn.surrogate import conjoint_step

__all__ = ["FewSpike", "conjoint"]

_LEAKY = inspect.signature(snntorch.Leaky)
# What Leaky, Lapicque, Synaptic and Alpha save. Up to snnTorch 0.8 that includes their states.
_HOST_KEYS = (
    *("beta", "threshold", "graded_spikes_factor", "reset_mechanism_val"),
    *("R", "C", "time_step", "alpha", "mem", "syn", "syn_exc", "syn_inh"),
)


class FewSpike(FSN):
    """``FSN`` where ``snntorch.Leaky`` stood, called in the same ways.

    ``spk, mem = neuron(current, mem)`` gives the neuron's value and its potential, which is the
    current alone: the ``mem`` passed in is not used, as an FSN keeps nothing between steps.

    Args:
        *leaky_args: ``Leaky``'s arguments, by position or by name. Two have an effect. With
            ``init_hidden=True`` only ``spk`` is returned. With ``output=True`` the neuron is a
            readout: ``spk`` is the potential too, so that rate losses see unclipped scores.
        steps: K, as in ``FSN``.
        alpha: α, as in ``FSN``.
        learn_alpha: As in ``FSN``.
        rule: As in ``FSN``.

    Example:
        >>> neuron = FewSpike(beta=0.9, steps=2, alpha=2.0)
        >>> spk, mem = neuron(torch.tensor([0.7, 1.2]), neuron.reset_mem())
        >>> spk
        tensor([0.5000, 1.0000])
    """

    host_keys: tuple[str, ...] = _HOST_KEYS
    keeps_potential = False  # in ``mem``; set by ``crest.convert``

    def __init__(
        self,
        *leaky_args: Any,
        steps: int = 5,
        alpha: float = 3.0,
        learn_alpha: bool = False,
        rule: Rule = "conjoint",
        **leaky_kwargs: Any,
    ) -> None:
        given = _LEAKY.bind_partial(*leaky_args, **leaky_kwargs).arguments
        output = bool(given.get("output"))
        super().__init__(steps, alpha, learn_alpha=learn_alpha, rule=rule, output=output)
        self.init_hidden = bool(given.get("init_hidden"))
        self.returns_mem = output or not self.init_hidden

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> Any:  # type: ignore[override]
        """``(spk, mem)``, or ``spk`` alone for a hidden neuron with ``init_hidden``."""
        if self.keeps_potential:
            vars(self)["mem"] = input_
        value = super().forward(input_)
        return (value, input_) if self.returns_mem else value

    def reset_mem(self) -> Any:
        """An empty potential to pass to the first call, as ``Leaky`` gives."""
        return torch.zeros(0)

    init_leaky = init_lapicque = reset_mem

    @classmethod
    def reset_hidden(cls) -> None:
        """Do nothing: there is no hidden state."""

    detach_hidden = reset_hidden

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "mem" in state:  # it may be part of a graph, which cannot be copied
            state["mem"] = torch.zeros(0)
        return state


class SynapticFewSpike(FewSpike):
    """What ``convert`` puts in place of ``Synaptic`` (one current) or ``Alpha`` (two)."""

    def __init__(self, currents: int, **options: Any) -> None:
        super().__init__(**options)
        self.currents = currents

    def forward(self, input_: Tensor, *states: Tensor, **named_states: Tensor) -> Any:  # type: ignore[override]
        """``(spk, *currents, mem)``, in which every state is the input."""
        result = super().forward(input_)
        return result + (input_,) * self.currents if self.returns_mem else result

    def reset_mem(self) -> tuple[Tensor, ...]:
        """Empty states to pass to the first call."""
        return (super().reset_mem(),) * (self.currents + 1)

    init_synaptic = init_alpha = reset_mem


def conjoint(steps: int = 5, alpha: float = 3.0) -> Callable[[Tensor], Tensor]:
    """A ``spike_grad``: a step at x ≥ 0 whose derivative is 1/s on −s ≤ x < s, s = α·2⁻ᴷ."""
    check_settings(steps, alpha)
    return partial(conjoint_step, quantum=quantum_of(steps, alpha))
