"""The few-spikes neuron and the conjoint surrogate for SpikingJelly (2.0 and 0.0.0.0.14)."""

from typing import Any

from spikingjelly.activation_based.base import MemoryModule
from spikingjelly.activation_based.surrogate import SurrogateFunctionBase
from torch import Tensor

from crest_plugin.functional.few_spikes import quantum_of
from crest_plugin.functional.surrogate import conjoint_ramp, conjoint_step
from crest_plugin.nn.fsn import FSN

__all__ = ["Conjoint", "FSNode"]

# What people pass to IFNode, LIFNode and ParametricLIFNode. None of it applies to an FSN.
_LIF_ARGUMENTS = frozenset(
    "tau init_tau decay_input v_threshold v_reset surrogate_function detach_reset backend".split()
)


class FSNode(FSN, MemoryModule):
    """``FSN`` as a SpikingJelly neuron, for example as a zoo model's ``spiking_neuron=``.

    It keeps nothing between steps, so in multi-step mode it acts on each step of ``[T, N, ...]``
    alone. Its own K steps are inside each of those.

    Args:
        steps: K, as in ``FSN``.
        alpha: α, as in ``FSN``.
        step_mode: ``"s"`` or ``"m"``. Both compute the same.
        store_v_seq: Keep the last input's potentials in ``v_seq`` and ``v``, for monitors.
        **options: ``FSN``'s other options. The arguments of ``LIFNode`` are accepted and ignored.
    """

    def __init__(
        self,
        steps: int = 5,
        alpha: float = 3.0,
        *,
        step_mode: str = "s",
        store_v_seq: bool = False,
        **options: Any,
    ) -> None:
        own = {name: value for name, value in options.items() if name not in _LIF_ARGUMENTS}
        super().__init__(steps, alpha, **own)
        self.step_mode = step_mode
        self.store_v_seq = store_v_seq
        MemoryModule.register_memory(self, "v", 0.0)
        MemoryModule.register_memory(self, "v_seq", None)

    def forward(self, x: Tensor) -> Tensor:
        """The neuron's value for the input current ``x``, which is its whole potential."""
        if self.store_v_seq:
            self.v_seq = x if self.step_mode == "m" else x.unsqueeze(0)
            self.v = self.v_seq[-1]
        return super().forward(x)

    single_step_forward = multi_step_forward = forward

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, step_mode={self.step_mode}"


class Conjoint(SurrogateFunctionBase):
    """A step at x ≥ 0 whose derivative is 1/s on −s ≤ x < s, with s = alpha·2⁻ˢᵗᵉᵖˢ.

    In SpikingJelly's ``FewSpikeNode`` with the same K and α, this gives conjoint learning.
    """

    def __init__(self, steps: int = 5, alpha: float = 3.0, spiking: bool = True) -> None:
        quantum_of(steps, alpha)
        super().__init__(alpha=alpha, spiking=spiking)
        self.steps = steps

    def forward(self, x: Tensor) -> Tensor:
        """Spikes of 0 and 1, or the surrogate's antiderivative if ``spiking`` is off."""
        function = self.spiking_function if self.spiking else self.primitive_function
        return function(x, self.alpha, self.steps)

    @staticmethod
    def spiking_function(x: Tensor, alpha: float, steps: int = 5) -> Tensor:
        """The step, with the surrogate derivative."""
        return conjoint_step(x, alpha / 2**steps)

    @staticmethod
    def primitive_function(x: Tensor, alpha: float, steps: int = 5) -> Tensor:
        """The function whose true derivative is the surrogate."""
        return conjoint_ramp(x, alpha / 2**steps)

    def extra_repr(self) -> str:
        return f"steps={self.steps}, {super().extra_repr()}"
