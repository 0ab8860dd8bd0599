"""The few-spikes neuron as a module."""

import inspect
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.fx import Proxy

from crest_plugin.checks import one_of, positive_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn import few_spikes, fused
from crest_plugin.nn.spike_tensor import emit, plain

Rule = Literal["conjoint", "bp"]
Decay = float | Sequence[float] | Tensor
_ALPHA_KEY = "_extra_state"  # torch's name, which loaders that go by the target's keys know
# Those of a LeakyFSN. Without a decay they change nothing.
_MEMORY_OPTIONS = frozenset({"learn_decay", "subtract", "scale_input", "step_mode"})


def is_no_decay(decay: Decay) -> bool:
    """Whether this is the number 0, rather than another or one for each channel."""
    return isinstance(decay, Real) and decay == 0


class FSN(nn.Module):
    """A few-spikes neuron: any shape in, and the same shape out.

    With s = α·2⁻ᴷ it returns n·s, where n = clamp(floor(U / s), 0, 2ᴷ − 1). That is the weighted
    sum of K binary spikes, which ``spikes`` gives and which ``crest.spiking`` computes with.

    Args:
        steps: K, the number of spike steps, from 1 to 24.
        alpha: α, the range. The highest value is α − s.
        decay: β. At 0 the neuron keeps nothing between calls. Above, it is a ``LeakyFSN``, which
            carries its potential to the next call and has further options.
        learn_alpha: Learn this layer's α, as ``alpha · exp(log_gain)``. So α stays positive, and
            weight decay pulls it towards its first value.
        rule: ``"conjoint"`` has gradient 1 on 0 ≤ U ≤ α − s and 0 elsewhere. ``"bp"`` is the
            paper's FSN-BP, a surrogate for each spike; it is slow, and meant for comparison.
        half_width: β of FSN-BP's surrogate. Deep networks need about α/2, or their gradient grows
            with every layer.
        inplace: Also write the result into the input, as ``ReLU(inplace=True)`` does.
        output: Be a readout, which returns the potential itself. Use it for a network's last
            neuron: scores clipped to [0, α) train badly.

    An α that is learnt, assigned after construction, or set by ``crest.convert`` is saved in the
    ``state_dict``. Otherwise the neuron adds no entry. The weights of a ReLU or LIF network load
    either way, and leave α as it is.

    Example:
        >>> neuron = crest.FSN(steps=2, alpha=2.0)
        >>> neuron(torch.tensor([-1.0, 0.7, 1.2, 9.0]))
        tensor([0.0000, 0.5000, 1.0000, 1.5000])
        >>> neuron.spikes(torch.tensor(1.2))
        tensor([1., 0.])
    """

    log_gain: nn.Parameter | None
    half_width = few_spikes.BP_HALF_WIDTH  # as in a pickle of version 0.1
    takes_sequences = False  # whether its input is [T, N, ...]
    remembers = False  # whether it carries a state from one step to the next
    returns_mem = False  # whether a call gives a tuple that starts with the value
    host_keys: tuple[str, ...] = ()  # what a host's neuron saves in its place; ignored on loading

    def __new__(cls, *args: Any, **options: Any) -> "FSN":
        decay = args[2] if len(args) > 2 else options.get("decay", 0)
        if cls is not FSN or is_no_decay(decay):
            return super().__new__(cls)
        from crest_plugin.nn.leaky import LeakyFSN  # a subclass

        return super().__new__(LeakyFSN)

    def __init__(
        self,
        steps: int = 5,
        alpha: float = 3.0,
        decay: Decay = 0.0,
        *,
        learn_alpha: bool = False,
        rule: Rule = "conjoint",
        half_width: float = few_spikes.BP_HALF_WIDTH,
        inplace: bool = False,
        output: bool = False,
        **memory: Any,
    ) -> None:
        if not hasattr(self, "training"):  # an adapter starts its host's class itself
            super().__init__()
        if not is_no_decay(decay):
            raise InputError(f"{type(self).__name__} has no memory; derive it from LeakyFSN")
        if unknown := memory.keys() - _MEMORY_OPTIONS:
            raise TypeError(f"{type(self).__name__} has no argument {min(unknown)!r}")
        if memory.get("learn_decay"):
            raise InputError("learn_decay needs a decay above 0 to start from")
        if memory.get("step_mode") == "m":
            self.takes_sequences = True  # tells record and profile that time comes first
        one_of("rule", rule, ("conjoint", "bp"))
        one_of("learn_alpha", learn_alpha, (True, False))
        self.register_parameter("log_gain", nn.Parameter(torch.zeros(())) if learn_alpha else None)
        self.steps = steps
        self.alpha = alpha
        self.rule = rule
        self.half_width = positive_number("half_width", half_width)
        self.inplace = inplace
        self.output = False
        self._saves_alpha = learn_alpha
        self._emits_spikes = False  # set by crest.spiking
        if output:
            self.become_readout()

    __new__.__signature__ = inspect.signature(__init__)  # type: ignore[attr-defined]  # for help()

    @property
    def steps(self) -> int:
        """K, the number of spike steps."""
        return self._steps

    @steps.setter
    def steps(self, steps: int) -> None:
        self._steps = whole_number("steps", steps, high=few_spikes.MAX_STEPS)

    @property
    def alpha(self) -> float:
        """α as it stands now, with what has been learnt."""
        if self.log_gain is not None and self.log_gain.is_meta:
            return self._base_alpha
        with torch.no_grad():
            return float(self._live_alpha())

    @alpha.setter
    def alpha(self, alpha: float) -> None:
        self.set_extra_state(alpha)
        self.reset_parameters()

    @property
    def quantum(self) -> few_spikes.Alpha:
        """s, which is what a level is worth. It has a gradient if α is learnt."""
        return few_spikes.quantum_of(self.steps, self._live_alpha())

    def reset_parameters(self) -> None:
        """Forget what α has learnt. It also fills a neuron that was built on the meta device."""
        if self.log_gain is not None:
            nn.init.zeros_(self.log_gain)

    def forward(self, u: Any = None, *, input: Tensor | None = None) -> Tensor:
        """The value of each potential in ``u``, which may be named ``input``, as for a ReLU.

        Integer input gives the default float type.
        """
        if u is None:
            u = input
        if self.output:
            return u
        if type(u) is not Tensor:
            if isinstance(u, Proxy):
                return self._as_one_node(u)
            u = plain(u)
        if not u.is_floating_point():
            u = u.to(torch.get_default_dtype())
        alpha = self._live_alpha()
        # A learnt α needs the potential in the backward pass, so it must outlive the overwrite.
        potential = u.clone() if self.inplace and isinstance(alpha, Tensor) else u
        if self._emits_spikes:
            value = emit(self._value_of, potential, self._steps, alpha)
        else:
            value = self._value_of(potential, self._steps, alpha)
        if self.inplace:
            u.copy_(value)
        return value

    def spikes(self, u: Tensor) -> Tensor:
        """The spike trains ``[steps, *u.shape]`` of 0 and 1. Step t (from 1) weighs α·2⁻ᵗ."""
        return few_spikes.spikes(u, self._steps, self._live_alpha())

    def spike_total(self, u: Tensor) -> Tensor:
        """The exact number of spikes that ``u`` causes, with the gradient of its smooth trend."""
        exact = few_spikes.count_bits(fused.packed_spikes(u, self._steps, self.alpha), self._steps)
        trend = few_spikes.spike_count_trend(u, self._steps, self._live_alpha()).sum()
        return exact.sum(dtype=trend.dtype) + (trend - trend.detach())

    def become_readout(self) -> None:
        """Return the potential from now on, as with ``output=True``."""
        self.output = True
        self.log_gain = None  # DDP refuses a parameter that gets no gradient
        self._saves_alpha = False

    def extra_repr(self) -> str:
        options = {
            "learn_alpha=True": self.log_gain is not None,
            f"rule={self.rule!r}": self.rule != "conjoint",
            f"half_width={self.half_width:.4g}": self.half_width != few_spikes.BP_HALF_WIDTH,
            "inplace=True": self.inplace,
            "output=True": self.output,
        }
        chosen = [text for text, is_set in options.items() if is_set]
        return ", ".join([f"steps={self.steps}", f"alpha={self.alpha:.4g}", *chosen])

    def get_extra_state(self) -> Tensor:
        """α before any learning, for the ``state_dict``."""
        return torch.tensor(self._base_alpha, dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor | float) -> None:
        """Take α from a ``state_dict``."""
        alpha = state.item() if isinstance(state, Tensor) else state
        self._base_alpha = positive_number("alpha", alpha)
        self._saves_alpha = True

    def _as_one_node(self, u: Any) -> Any:
        """The call in a ``torch.fx`` graph. It stays a module there, as torch's own layers do."""
        name = u.tracer.path_of_module(self)
        if not name:  # the neuron is all that is traced
            arguments = (u, self._steps, self._live_alpha())
            if self.remembers:
                raise InputError("a neuron with memory cannot be traced alone; put it in a module")
            if self.rule == "bp":
                return u.tracer.create_proxy(
                    "call_function", few_spikes.bp_value, arguments, {"half_width": self.half_width}
                )
            return u.tracer.create_proxy("call_function", fused.conjoint_value, arguments, {})
        output = u.tracer.create_proxy("call_module", name, (u,), {})
        return output[0] if self.returns_mem else output

    def _value_of(self, u: Tensor, steps: int, alpha: few_spikes.Alpha) -> Tensor:
        """Export puts its own node here."""
        if self.rule == "bp":
            return few_spikes.bp_value(u, steps, alpha, self.half_width)
        return fused.conjoint_value(u, steps, alpha)

    def _live_alpha(self) -> few_spikes.Alpha:
        gain = self.log_gain
        if gain is None:
            return self._base_alpha
        return self._base_alpha * few_spikes.at_least_float32(gain).exp()

    def __getstate__(self) -> dict[str, Any]:
        # A copy made inside crest.spiking would have no context to switch it back.
        return {**super().__getstate__(), "_emits_spikes": False}

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not self._saves_alpha:
            del destination[prefix + _ALPHA_KEY]

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Version 0.1 saved α as "alpha". Beside a "beta", that is an snnTorch neuron's decay.
        if prefix + "alpha" in state_dict and prefix + "beta" not in state_dict:
            state_dict[prefix + _ALPHA_KEY] = state_dict.pop(prefix + "alpha")
        for name in self.host_keys:
            state_dict.pop(prefix + name, None)
        saves_alpha = self._saves_alpha
        if prefix + _ALPHA_KEY in state_dict:
            saves_alpha = True
            self.reset_parameters()
        else:
            state_dict[prefix + _ALPHA_KEY] = self._base_alpha  # or torch would report it missing
        super()._load_from_state_dict(state_dict, prefix, *rest)
        self._saves_alpha = saves_alpha
