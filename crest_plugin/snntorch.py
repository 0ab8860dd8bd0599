"""The few-spikes neuron and the conjoint surrogate for snnTorch."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import snntorch
import torch
from torch import Tensor, nn
from torch.fx import Proxy

from crest_plugin.checks import one_of, positive_number
from crest_plugin.errors import InputError
from crest_plugin.inspection import snntorch_internals
from crest_plugin.inspection.snntorch_tools import marked
from crest_plugin.nn.dynamics import Dynamics, Reset, Surrogate
from crest_plugin.nn.few_spikes import check_settings, quantum_of
from crest_plugin.nn.fsn import Rule
from crest_plugin.nn.memory import Remembering
from crest_plugin.nn.spike_tensor import plain
from crest_plugin.nn.surrogate import conjoint_step
from crest_plugin.torch_internals import has_forward_hooks

__all__ = ["FewSpike", "conjoint"]

_LEAKY = inspect.signature(snntorch.Leaky)
# What Leaky, Lapicque, Synaptic and Alpha save. Up to snnTorch 0.8 that includes their states.
_HOST_KEYS = (
    *("beta", "threshold", "graded_spikes_factor", "reset_mechanism_val"),
    *("R", "C", "time_step", "alpha", "mem", "syn", "syn_exc", "syn_inh"),
)
# Any of these says how the neuron is to remember.
_OF_MEMORY = frozenset(_LEAKY.parameters) - {"init_hidden", "output"}


class FewSpike(Remembering, snntorch.Leaky):
    """A few-spikes neuron where ``snntorch.Leaky`` stood, called and reset in the same ways.

    With ``beta`` it remembers as ``Leaky`` does, and gives the same spikes and gradients. Without,
    it is ``FSN()``: ``mem`` is the current alone, and ``output=True`` makes ``spk`` that too.

    Args:
        *leaky_args: ``Leaky``'s arguments, by position or by name.
        merge_steps: G. One step stands for G of ``Leaky``'s and is fed their mean. It sends the
            spikes of those G steps as one count, worth count / G.
        steps: K. With ``beta``, more bits let it send several spikes' worth a step.
        alpha: α, which makes it a graded neuron with the threshold α·2⁻ᴷ.
        decay: 0 keeps nothing, whatever ``Leaky``'s arguments say.
        learn_alpha: As in ``FSN``.
        rule: As in ``FSN``.

    Example:
        >>> neuron = FewSpike(beta=0.5, merge_steps=4)
        >>> spk, mem = neuron(torch.tensor([0.4, 0.7, 1.6]), neuron.reset_mem())
        >>> spk
        tensor([0.0000, 0.2500, 1.0000])
    """

    host_keys: tuple[str, ...] = _HOST_KEYS
    state_names: tuple[str, ...] = ("mem",)
    reset_call = "snntorch.utils.reset(model) or reset_mem()"
    keeps_potential = False  # in ``mem``, without memory; set by ``crest.convert``
    feeds_a_layer = False  # as its first output showed
    mem: Tensor
    beta: Tensor
    threshold: Tensor
    reset_mechanism: Reset
    spike_grad: Any
    state_quant: Any

    def __init__(
        self,
        *leaky_args: Any,
        merge_steps: int = 1,
        steps: int | None = None,
        alpha: float | None = None,
        decay: float | None = None,
        learn_alpha: bool = False,
        rule: Rule = "conjoint",
        **leaky_kwargs: Any,
    ) -> None:
        given = _LEAKY.bind_partial(*leaky_args, **leaky_kwargs).arguments
        one_of("decay, beside beta,", decay, (None, 0))
        remembers, has_output = decay is None and "beta" in given, bool(given.get("output"))
        if decay is None and not remembers and (merge_steps != 1 or given.keys() & _OF_MEMORY):
            raise InputError(
                "these arguments are for a neuron with memory; give beta too, or decay=0"
            )
        if remembers:
            snntorch_internals.start_as_leaky(self, given)
            self.remembers = True  # utils.reset reaches it from here on, even if it is refused
        else:
            nn.Module.__init__(self)
        super().__init__(
            5 if steps is None else steps,
            3.0 if alpha is None else alpha,
            learn_alpha=learn_alpha,
            rule=rule,
        )
        self.init_hidden = bool(given.get("init_hidden"))
        self.returns_mem = has_output or not self.init_hidden
        is_graded = self.asks_for_grades(alpha, merge_steps)
        if has_output and (is_graded or not remembers):
            self.become_readout()
        if remembers:
            self._start_remembering(is_graded, merge_steps, steps, given)

    def forward(self, input_: Tensor, mem: Tensor | None = None) -> Any:  # type: ignore[override]
        """``(spk, mem)``, or ``spk`` alone for a hidden neuron with ``init_hidden``."""
        if isinstance(input_, Proxy) or not self.remembers:
            if self.keeps_potential:
                self.mem = input_
            value = self._for_tools(super().forward(input_))
            return (value, input_) if self.returns_mem else value
        if self.init_hidden and mem is not None:
            raise TypeError("with init_hidden=True the neuron keeps mem itself, so pass none")
        value, self.mem = self.one_step(input_, self.mem if mem is None else mem)
        value = self._for_tools(value)
        return (value, self.mem) if self.returns_mem else value

    def dynamics(self, step: Tensor) -> Dynamics:
        decay, reset = self.beta.clamp(0, 1), self.reset_mechanism
        if not self.counts:
            return Dynamics(decay, 1.0, self.quantum, self.top, reset=reset)
        return Dynamics(
            decay=decay,
            gain=1.0,
            threshold=self.threshold,
            top=self.top,
            merged=self.merge_steps,
            reset=reset,
            surrogate=self.spike_grad,
            resets_late=True,
            also_resets_at_once=not getattr(self, "reset_delay", True),
            quantise=self.state_quant or None,
        )

    def reset_state(self) -> None:
        for name in self.state_names:
            setattr(self, name, getattr(self, name).new_zeros(0))

    def reset_mem(self) -> Any:
        """Return to rest, and give an empty potential to pass to the first call."""
        if not self.remembers:
            return torch.zeros(0)
        self.reset_state()
        return self.mem

    init_leaky = init_lapicque = reset_mem

    def extra_repr(self) -> str:
        described = super().extra_repr()
        return (
            f"{described}, reset_mechanism={self.reset_mechanism}" if self.remembers else described
        )

    def _for_tools(self, value: Tensor) -> Tensor:
        """Marked if it is not what ``Leaky`` sends, and may reach ``snntorch.functional``."""
        if self.output:
            return marked(value, "potentials", self.merge_steps)
        if self.counts:
            return marked(value, "counts", self.merge_steps) if self.steps > 1 else value
        # A layer that is not the last is spared the time, unless a monitor watches it.
        is_hidden = self.feeds_a_layer or not self.returns_mem or type(value) is not Tensor
        if (is_hidden or value.ndim > 2) and not has_forward_hooks(self):
            return value
        return marked(value, "levels", sender=self)

    def _start_remembering(
        self, is_graded: bool, merge_steps: int, steps: int | None, given: dict[str, Any]
    ) -> None:
        for name in ("inhibition", "learn_graded_spikes_factor", "surrogate_disable"):
            if given.get(name):
                raise InputError(f"a few-spikes neuron has no {name}; keep Leaky for this layer")
        self.host_keys = ("mem", "syn")  # which snnTorch 0.8 saved
        self.spike_grad = known_surrogate(self.spike_grad)
        if not is_graded:
            worth = positive_number("graded_spikes_factor", given.get("graded_spikes_factor", 1.0))
            self.start_counting(merge_steps, steps, worth)
        elif "threshold" in given:
            raise InputError(
                "a graded neuron's threshold is α·2⁻ᴷ; give alpha or threshold, not both"
            )
        one_of("rule, with memory,", self.rule, ("conjoint",))

    def __getattr__(self, name: str) -> Any:
        if name != "mem" or self.remembers:
            return super().__getattr__(name)
        if name not in vars(self):  # snnTorch's AttributeMonitor calls this method itself
            raise AttributeError(
                "without beta a FewSpike keeps no mem; it is the input, which InputMonitor records"
            )
        return vars(self)[name]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        worth = state_dict.get(prefix + "graded_spikes_factor")
        if self.counts and worth is not None and not worth.is_meta:
            worth = positive_number("graded_spikes_factor", worth.squeeze().tolist())
            self.start_counting(self.merge_steps, self.steps, worth)
        super()._load_from_state_dict(state_dict, prefix, *rest)

    def __getstate__(self) -> dict[str, Any]:
        # A potential may be part of a graph, which cannot be copied.
        state = super().__getstate__()
        if self.remembers:
            return state | snntorch_internals.at_rest(self)
        return state | {"mem": torch.zeros(0)} if "mem" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.remembers:
            snntorch_internals.enlist(self)


class SynapticFewSpike(FewSpike, snntorch.Synaptic):
    """What ``convert`` puts in place of ``Synaptic`` (one current) or ``Alpha`` (two).

    With ``syn_decay``, which is ``Synaptic``'s ``alpha``, it remembers its current too.
    """

    syn: Tensor
    syn_decay: Tensor

    def __init__(self, currents: int, syn_decay: Tensor | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.currents = currents
        if syn_decay is not None:
            self.state_names = ("syn", "mem")
            self.register_buffer("syn", torch.zeros(0), persistent=False)
            if isinstance(syn_decay, nn.Parameter):
                self.syn_decay = syn_decay
            else:
                self.register_buffer("syn_decay", syn_decay)

    def forward(self, input_: Tensor, *states: Tensor, **named_states: Tensor) -> Any:  # type: ignore[override]
        """``(spk, *currents, mem)``. Without memory, every state is the input."""
        if not self.remembers:
            result = super().forward(input_)
            return result + (input_,) * self.currents if self.returns_mem else result
        given = dict(zip(self.state_names, states, strict=False)) | named_states
        syn = self.state_for(input_, self.syn if given.get("syn") is None else given["syn"])
        decay, input_ = self.syn_decay.clamp(0, 1), plain(input_)
        # Each of the merged steps is fed the mean of the currents that those steps would have.
        kept, added, mean_kept, mean_added = _filtered(decay, self.merge_steps)
        self.syn = added * input_ if syn is None else kept * syn + added * input_
        mean = self.syn
        if self.merge_steps > 1:
            mean = mean_added * input_ if syn is None else mean_kept * syn + mean_added * input_
        result = super().forward(mean, given.get("mem"))
        return (result[0], self.syn, self.mem) if self.returns_mem else result

    def reset_mem(self) -> tuple[Tensor, ...]:
        """Return to rest, and give empty states to pass to the first call."""
        return (super().reset_mem(),) * (self.currents + 1)

    init_synaptic = init_alpha = reset_mem
    reset_hidden, detach_hidden = snntorch.Synaptic.reset_hidden, snntorch.Synaptic.detach_hidden

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if self.remembers and prefix + "alpha" in state_dict and prefix + "beta" in state_dict:
            state_dict[prefix + "syn_decay"] = state_dict.pop(prefix + "alpha")
        super()._load_from_state_dict(state_dict, prefix, *rest)


class LapicqueFewSpike(FewSpike, snntorch.Lapicque):
    """What ``convert`` puts in place of ``Lapicque``, whose buffers it is given."""

    R: Tensor
    C: Tensor
    time_step: Tensor

    def dynamics(self, step: Tensor) -> Dynamics:
        gain = self.time_step / self.C
        return super().dynamics(step)._replace(decay=1 - gain / self.R, gain=gain)


def _filtered(decay: Tensor, steps: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shares of the old current and of a steady input after ``steps``, then their means."""
    powers = torch.stack([decay**step for step in range(steps + 1)])
    kept, added = powers[1:], powers[:-1].cumsum(0)
    return kept[-1], added[-1], kept.mean(0), added.mean(0)


def known_surrogate(function: Any) -> Any:
    """snnTorch's ``spike_grad`` as the kernels know it, or else as it is."""
    name, sharpness = snntorch_internals.surrogate_settings(function)
    return Surrogate(name, sharpness) if name in ("atan", "sigmoid", "fast_sigmoid") else function


def conjoint(steps: int = 5, alpha: float = 3.0) -> Callable[[Tensor], Tensor]:
    """A ``spike_grad``: a step at x ≥ 0 whose derivative is 1/s on −s ≤ x < s, s = α·2⁻ᴷ."""
    check_settings(steps, alpha)
    return partial(conjoint_step, quantum=quantum_of(steps, alpha))
