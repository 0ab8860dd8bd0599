"""The few-spikes neuron and the conjoint surrogate for SpikingJelly (2.0 and 0.0.0.0.14)."""

from typing import Any

from spikingjelly.activation_based.base import MemoryModule
from spikingjelly.activation_based.surrogate import SurrogateFunctionBase
from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.inspection.spikingjelly_internals import at_rest
from crest_plugin.nn.few_spikes import check_settings, quantum_of
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.surrogate import conjoint_ramp, conjoint_step

__all__ = ["Conjoint", "FSNode"]

# What people pass to IFNode, LIFNode and ParametricLIFNode. None of it applies to an FSN.
_LIF_ARGUMENTS = frozenset(
    "tau init_tau decay_input v_threshold v_reset surrogate_function detach_reset backend".split()
)


class _PotentialNotKept(InputError, AttributeError):
    """Also an ``AttributeError``, so that ``hasattr`` answers."""


class FSNode(FSN, MemoryModule):
    """``FSN`` as a SpikingJelly neuron, for example as a zoo model's ``spiking_neuron=``.

    It keeps nothing between steps, so in multi-step mode it acts on each step of ``[T, N, ...]``
    alone. Its own K steps are inside each of those.

    Args:
        steps: K, as in ``FSN``.
        alpha: α, as in ``FSN``.
        step_mode: ``"s"`` or ``"m"``. Both compute the same.
        store_v_seq: Keep the last input's potentials in ``v_seq`` and ``v``, for monitors.
            A readout, and a neuron made by ``crest.convert``, keep ``v`` in any case.
        **options: ``FSN``'s other options. The arguments of ``LIFNode`` are accepted and ignored.

    Example:
        >>> from spikingjelly.activation_based.model.spiking_resnet import spiking_resnet18
        >>> model = spiking_resnet18(spiking_neuron=FSNode, steps=4, num_classes=10)
        >>> model(torch.rand(2, 3, 32, 32)).shape
        torch.Size([2, 10])
    """

    host_keys: tuple[str, ...] = ("w", "k")  # of ParametricLIFNode and KLIFNode
    v: Any
    v_seq: Any
    keeps_potential = False  # it would hold every layer's input in memory

    def __init__(
        self,
        steps: int = 5,
        alpha: float = 3.0,
        *,
        step_mode: str = "s",
        store_v_seq: bool = False,
        **options: Any,
    ) -> None:
        fsn_options = {name: value for name, value in options.items() if name not in _LIF_ARGUMENTS}
        super().__init__(steps, alpha, **fsn_options)
        self.step_mode = step_mode
        self.store_v_seq = store_v_seq
        MemoryModule.register_memory(self, "v", 0.0)
        MemoryModule.register_memory(self, "v_seq", None)

    def forward(self, x: Any = None, *, x_seq: Tensor | None = None) -> Tensor:  # type: ignore[override]
        """The value for the input current ``x``, or ``x_seq``, which is the whole potential."""
        if x is None:
            x = x_seq
        if self._stores_v():
            if self.step_mode == "m":
                self.v_seq, self.v = x, None  # v is cut from v_seq when it is read
            else:
                self.v_seq, self.v = x.unsqueeze(0) if self.store_v_seq else None, x
        return super().forward(x)

    single_step_forward = multi_step_forward = forward

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, step_mode={self.step_mode}"

    def _stores_v(self) -> bool:
        return self.store_v_seq or self.keeps_potential or self.output

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        return MemoryModule._apply(self, fn)  # it lacks ``recurse``, which ``to_empty`` passes

    def __getattr__(self, name: str) -> Any:
        value = MemoryModule.__getattr__(self, name)
        if name != "v":
            return value
        if not self._stores_v():
            raise _PotentialNotKept("this FSNode does not keep v; build it with store_v_seq=True")
        return self.v_seq[-1] if value is None else value

    def __getstate__(self) -> dict[str, Any]:
        # The last potentials may be part of a graph, which cannot be copied.
        return {**super().__getstate__(), **at_rest(self)}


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
