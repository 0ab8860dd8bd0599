"""The few-spikes neuron and the conjoint surrogate for SpikingJelly (2.0 and 0.0.0.0.14)."""

import math
from numbers import Real
from typing import Any

import torch
from spikingjelly.activation_based.base import MemoryModule
from spikingjelly.activation_based.surrogate import ATan, Sigmoid, SurrogateFunctionBase
from torch import Tensor, nn
from torch.fx import Proxy

from crest_plugin.checks import non_negative_number, one_of, positive_number
from crest_plugin.errors import InputError
from crest_plugin.inspection import spikingjelly_internals
from crest_plugin.nn.dynamics import Dynamics, Reset, Shape, Surrogate
from crest_plugin.nn.few_spikes import check_settings, quantum_of
from crest_plugin.nn.memory import Remembering
from crest_plugin.nn.surrogate import conjoint_ramp, conjoint_step

__all__ = ["Conjoint", "FSNode"]

# IFNode, LIFNode and ParametricLIFNode's own, with LIFNode's defaults.
_LIF_DEFAULTS = {
    "tau": 2.0,
    "init_tau": None,
    "decay_input": True,
    "v_threshold": 1.0,
    "v_reset": 0.0,
    "surrogate_function": None,
    "detach_reset": False,
}
_SHAPE_OF: dict[type, Shape] = {ATan: "atan", Sigmoid: "sigmoid"}


class _PotentialNotKept(InputError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr`` answers."""


class FSNode(Remembering, MemoryModule):
    """A few-spikes neuron where ``LIFNode`` stood, as a zoo model's ``spiking_neuron=``.

    With any of ``LIFNode``'s arguments, or once it is in multi-step mode, it remembers as that node
    does, and gives the same spikes and gradients. ``FSNode()`` in single-step mode is ``FSN()``.

    Args:
        steps: K. With ``LIFNode``'s arguments, more bits let it send several spikes' worth a step.
        alpha: α, which makes it a graded neuron with the threshold α·2⁻ᴷ.
        decay: β in place of ``tau``, for a graded neuron. At 0 it keeps nothing, in either mode.
        merge_steps: G. One step stands for G of ``LIFNode``'s and is fed their mean. It sends the
            spikes of those G steps as one count, worth count / G.
        step_mode: ``"s"`` or ``"m"``.
        store_v_seq: Keep each step's potential in ``v_seq``, for monitors.
        **options: ``FSN``'s other options, and ``tau``, ``decay_input``, ``v_threshold``,
            ``v_reset``, ``surrogate_function`` and ``detach_reset``. ``init_tau`` learns τ as
            ``ParametricLIFNode`` does, and ``tau=math.inf`` is ``IFNode``. ``backend`` is ignored.

    Example:
        >>> node = FSNode(tau=2.0, step_mode="m")
        >>> node(torch.tensor([[1.5], [1.5], [1.5]])).flatten()
        tensor([0., 1., 0.])
    """

    host_keys: tuple[str, ...] = ("w", "k")  # of ParametricLIFNode and KLIFNode
    state_names = ("v",)
    reset_call = "functional.reset_net(model)"
    keeps_potential = False  # without memory, it would hold every layer's input in memory
    v: Any
    v_seq: Any
    w: nn.Parameter | None
    surrogate_function: Any
    tau: float
    decay_input: bool
    v_threshold: float
    v_reset: float | None
    detach_reset: bool
    _version = 2  # torch notes it in a state_dict; at 1 no FSNode had memory
    _on_multi_step: dict[str, Any] | None = None  # how to start remembering then

    def __init__(
        self,
        steps: int | None = None,
        alpha: float | None = None,
        decay: float | None = None,
        *,
        merge_steps: int = 1,
        step_mode: str = "s",
        store_v_seq: bool = False,
        backend: str | None = None,
        **options: Any,
    ) -> None:
        lif = {name: options.pop(name) for name in _LIF_DEFAULTS if name in options}
        super().__init__(5 if steps is None else steps, 3.0 if alpha is None else alpha, **options)
        self.store_v_seq = store_v_seq
        MemoryModule.register_memory(self, "v", 0.0)
        MemoryModule.register_memory(self, "v_seq", None)
        is_lif = bool(lif) or merge_steps != 1
        is_graded = (
            self.asks_for_grades(alpha, merge_steps)
            or decay is not None
            or (steps is not None and not is_lif)
        )
        if decay is not None and (non_negative_number("decay", decay) > 1 or merge_steps != 1):
            raise InputError("decay must lie from 0 to 1, and does not go with merge_steps")
        if decay:
            if "tau" in lif or "init_tau" in lif:
                raise InputError("decay and tau say the same thing; give one")
            lif["tau"] = 1 / (1 - decay) if decay < 1 else math.inf
        if is_graded:  # as a LeakyFSN, unless told otherwise
            lif = {"decay_input": "tau" in lif and not decay, "v_reset": None} | lif
        memory = {"is_graded": is_graded, "merge_steps": merge_steps, "steps": steps, **lif}
        if decay or (is_lif and decay is None):
            self._start_remembering(**memory)
        elif decay is None:
            self._on_multi_step = memory
        self.step_mode = step_mode

    @property
    def step_mode(self) -> str:
        """``"s"`` or ``"m"``. A node that has once been given ``"m"`` remembers in both."""
        return spikingjelly_internals.step_mode(self) or "s"

    @step_mode.setter
    def step_mode(self, mode: str) -> None:
        one_of("step_mode", mode, ("s", "m"))
        spikingjelly_internals.set_step_mode(self, mode)
        if mode == "m" and self._on_multi_step and not self.output:
            is_calibrated = self._saves_alpha or self.steps != (self._on_multi_step["steps"] or 5)
            graded = {"is_graded": True, "decay_input": False} if is_calibrated else {}
            self._start_remembering(**self._on_multi_step | graded)

    def forward(self, x: Any = None, *, x_seq: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """The values for the input current ``x``, or for the sequence ``x_seq``."""
        x = x_seq if x is None else x
        is_multi_step = self.step_mode == "m"
        return self.multi_step_forward(x) if is_multi_step else self.single_step_forward(x)

    def single_step_forward(self, x: Tensor) -> Tensor:
        """The value for one step's current."""
        if isinstance(x, Proxy) or not self.remembers:
            if self._stores_v():
                self.v_seq, self.v = x.unsqueeze(0) if self.store_v_seq else None, x
            return super().forward(x)
        value, self.v = self.one_step(x, self.v)
        if self.store_v_seq:
            earlier = [] if self.v_seq is None else [self.v_seq]
            self.v_seq = torch.cat([*earlier, self.v.unsqueeze(0)])
        return value

    def multi_step_forward(self, x_seq: Tensor) -> Tensor:
        """The values for the currents ``[T, N, ...]``."""
        if isinstance(x_seq, Proxy) or not self.remembers:
            if self._stores_v():
                self.v_seq, self.v = x_seq, None  # v is cut from v_seq when it is read
            return super().forward(x_seq)
        values, state = self.over_time(x_seq, self.v, self.store_v_seq)
        self.v_seq, self.v = (state, state[-1]) if self.store_v_seq else (None, state)
        return values

    def dynamics(self, step: Tensor) -> Dynamics:
        leak = 1 / self.tau if self.w is None else self.w.sigmoid()
        gain = leak if self.decay_input and self.tau < math.inf else 1.0
        if not self.counts:
            reset: Reset = "none" if self.v_reset is None else "zero"
            return Dynamics(
                1 - leak, gain, self.quantum, self.top, reset=reset, rest=self.v_reset or 0.0
            )
        return Dynamics(
            decay=1 - leak,
            gain=gain,
            threshold=self.v_threshold,
            top=self.top,
            merged=self.merge_steps,
            reset="subtract" if self.v_reset is None else "zero",
            rest=self.v_reset or 0.0,
            surrogate=known_surrogate(self.surrogate_function),
            detaches_reset=self.detach_reset,
        )

    def reset_state(self) -> None:
        MemoryModule.reset(self)

    def detach(self) -> None:
        """Keep the potentials, but cut their gradient off."""
        self.v_seq = None if self.v_seq is None else self.v_seq.detach()
        if self.remembers:
            self.detach_state()
        else:
            MemoryModule.detach(self)

    def extra_repr(self) -> str:
        described = f"{super().extra_repr()}, step_mode={self.step_mode}"
        if not self.remembers:
            return described
        tau = f"tau={self.tau:.4g}" if self.w is None else "tau=learnt"
        threshold = (
            f", v_threshold={self.v_threshold}, v_reset={self.v_reset}" if self.counts else ""
        )
        return f"{described}, {tau}{threshold}"

    def _start_remembering(
        self, is_graded: bool, merge_steps: int, steps: int | None, **given: Any
    ) -> None:
        lif: dict[str, Any] = _LIF_DEFAULTS | given
        if is_graded and "v_threshold" in given:
            raise InputError(
                "a graded neuron's threshold is α·2⁻ᴷ; give alpha or v_threshold, not both"
            )
        self.tau = lif["tau"] if lif["init_tau"] is None else lif["init_tau"]
        if not (isinstance(self.tau, int | float) and self.tau > 1):
            raise InputError(f"tau must be a number above 1, not {self.tau!r}")
        self.w = None
        if lif["init_tau"] is not None:
            self.w = nn.Parameter(torch.as_tensor(-math.log(self.tau - 1)))
        self.v_threshold = positive_number("v_threshold", lif["v_threshold"])
        self.v_reset = None if lif["v_reset"] is None else float(lif["v_reset"])
        self.decay_input, self.detach_reset = lif["decay_input"], lif["detach_reset"]
        self.host_keys, self._on_multi_step, self.remembers = (), None, True
        self.v = self.v_reset or 0.0
        MemoryModule.set_reset_value(self, "v", self.v)
        one_of("rule, with memory,", self.rule, ("conjoint",))
        one_of("inplace, with memory,", self.inplace, (False,))
        if not is_graded:
            self.surrogate_function = lif["surrogate_function"] or Sigmoid()
            self.start_counting(merge_steps, steps)

    def _stores_v(self) -> bool:
        return self.remembers or self.store_v_seq or self.keeps_potential or self.output

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        has_alpha = prefix + "alpha" in state_dict or prefix + "_extra_state" in state_dict
        if self.remembers and has_alpha and metadata.get("version") == 1:
            raise InputError(
                f"{prefix[:-1] or 'the node'} was saved when an FSNode had no memory, and this one "
                "has; give it decay=0, or convert with memory=False"
            )
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        return MemoryModule._apply(self, fn)  # it lacks ``recurse``, which ``to_empty`` passes

    def __getattr__(self, name: str) -> Any:
        value = MemoryModule.__getattr__(self, name)
        if name != "v":
            return value
        if not self._stores_v():
            raise _PotentialNotKept("this FSNode does not keep v; build it with store_v_seq=True")
        return self.v_seq[-1] if value is None and not self.remembers else value

    def __getstate__(self) -> dict[str, Any]:
        # The last potentials may be part of a graph, which cannot be copied.
        return {**super().__getstate__(), **spikingjelly_internals.at_rest(self)}


def known_surrogate(function: Any) -> Any:
    """SpikingJelly's surrogate function as the kernels know it, or else as it is."""
    if getattr(function, "spiking", True) is False:
        raise InputError("with spiking=False a surrogate gives no spikes; set it to True")
    if type(function) in _SHAPE_OF and isinstance(function.alpha, Real):
        return Surrogate(_SHAPE_OF[type(function)], float(function.alpha))
    return function


class Conjoint(SurrogateFunctionBase):
    """A step at x ≥ 0 whose derivative is 1/s on −s ≤ x < s, with s = alpha·2⁻ˢᵗᵉᵖˢ.

    In SpikingJelly's ``FewSpikeNode`` with the same K and α, this gives conjoint learning.

    Example:
        >>> x = torch.tensor([-0.6, -0.1, 0.4], requires_grad=True)
        >>> spikes = Conjoint(steps=2, alpha=2.0)(x)
        >>> spikes.sum().backward()
        >>> spikes.tolist(), x.grad.tolist()
        ([0.0, 0.0, 1.0], [0.0, 2.0, 2.0])
    """

    def __init__(self, steps: int = 5, alpha: float = 3.0, spiking: bool = True) -> None:
        check_settings(steps, alpha)
        super().__init__(alpha=alpha, spiking=spiking)
        self.steps = steps

    def forward(self, x: Tensor) -> Tensor:
        """Spikes of 0 and 1, or the surrogate's antiderivative if ``spiking`` is off."""
        function = self.spiking_function if self.spiking else self.primitive_function
        return function(x, self.alpha, self.steps)

    @staticmethod
    def spiking_function(x: Tensor, alpha: float, steps: int = 5) -> Tensor:
        """The step, with the surrogate derivative."""
        return conjoint_step(x, quantum_of(steps, alpha))

    @staticmethod
    def primitive_function(x: Tensor, alpha: float, steps: int = 5) -> Tensor:
        """The function whose true derivative is the surrogate."""
        return conjoint_ramp(x, quantum_of(steps, alpha))

    def extra_repr(self) -> str:
        return f"steps={self.steps}, {super().extra_repr()}"
