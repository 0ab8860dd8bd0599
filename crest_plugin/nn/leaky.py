"""The few-spikes neuron with a decay."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Proxy

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.nn.dynamics import Dynamics, Setting
from crest_plugin.nn.fsn import Decay
from crest_plugin.nn.memory import Remembering

_NEAREST = 1e-4  # that a learnt decay starts to 0 or 1, where it would have no gradient


class LeakyFSN(Remembering):
    """What ``FSN(decay=β)`` makes. With y the few-spikes value of U, each step computes

        U_t = β·(U_{t−1} − r·y_{t−1}) + g·x_t

    Call ``crest.reset(model)`` before each new batch; SpikingJelly's ``reset_net`` does the same.

    Args:
        steps: K, as in ``FSN``.
        alpha: α, as in ``FSN``.
        decay: β from 0 to 1: one number, one for each channel (a step's second axis), or a tensor
            of more axes that broadcasts against a step.
        learn_decay: Learn it, as a logit.
        subtract: r = 1, so that what was sent is forgotten. By default r = 0.
        scale_input: g = √(1 − β²), which gives U the spread of x whatever β is. By default g = 1.
        step_mode: ``"s"`` takes one step a call, and ``"m"`` a sequence ``[T, N, ...]``.
        **options: ``FSN``'s ``learn_alpha`` and ``output``. A readout returns U.

    Attributes:
        potential: The state U − r·y after the last step, or None at rest. It can be assigned.

    Example:
        >>> neuron = crest.FSN(steps=2, alpha=4.0, decay=0.5, step_mode="m")
        >>> neuron(torch.tensor([[3.0], [0.0], [0.0]])).flatten()
        tensor([3., 1., 0.])
    """

    remembers = True
    state_names = ("potential",)
    decay_logit: nn.Parameter | None
    fixed_decay: Any

    def __init__(
        self,
        steps: int = 5,
        alpha: float = 3.0,
        decay: Decay = 0.5,
        *,
        learn_decay: bool = False,
        subtract: bool = False,
        scale_input: bool = False,
        step_mode: str = "s",
        **options: Any,
    ) -> None:
        super().__init__(steps, alpha, **options)
        one_of("rule, with a decay,", self.rule, ("conjoint",))
        one_of("inplace, with a decay,", self.inplace, (False,))
        for name, flag in {
            "learn_decay": learn_decay,
            "subtract": subtract,
            "scale_input": scale_input,
        }.items():
            one_of(name, flag, (True, False))
        self.subtract, self.scale_input, self.step_mode = subtract, scale_input, step_mode
        decays = _checked(decay, scale_input and not learn_decay)
        logit = nn.Parameter(decays.logit(_NEAREST)) if learn_decay else None
        self.register_parameter("decay_logit", logit)
        if decays.ndim and not learn_decay:
            self.register_buffer("fixed_decay", decays)
        else:
            self.fixed_decay = None if learn_decay else float(decay)  # type: ignore[arg-type]
        self.potential: Tensor | None = None

    @property
    def decay(self) -> Setting:
        """β as it stands now, with what has been learnt."""
        return self.fixed_decay if self.decay_logit is None else self.decay_logit.sigmoid()

    @property
    def step_mode(self) -> str:
        """``"s"`` or ``"m"``. SpikingJelly's ``set_step_mode`` sets it too."""
        return "m" if self.takes_sequences else "s"

    @step_mode.setter
    def step_mode(self, mode: str) -> None:
        one_of("step_mode", mode, ("s", "m"))
        self.takes_sequences = mode == "m"

    def forward(self, u: Any = None, *, input: Tensor | None = None) -> Tensor:
        """The values for one step's input current, or for a sequence of them."""
        currents: Any = input if u is None else u
        if isinstance(currents, Proxy):
            return self._as_one_node(currents)
        run = self.over_time if self.takes_sequences else self.one_step
        values, vars(self)["potential"] = run(currents, self.potential)
        return values

    def dynamics(self, step: Tensor) -> Dynamics:
        decay = self.decay
        if isinstance(decay, Tensor) and decay.ndim == 1 and len(decay) > 1:
            if step.shape[min(1, step.ndim - 1) :][:1] != decay.shape:
                raise InputError(
                    f"decay is for {len(decay)} channels, and a step is {list(step.shape)}; "
                    'for a sequence [T, N, C, ...] set step_mode="m"'
                )
            decay = decay.view(-1, *[1] * (step.ndim - 2))
        gain = _gain(decay) if self.scale_input else 1.0
        return Dynamics(
            decay, gain, self.quantum, self.top, reset="subtract" if self.subtract else "none"
        )

    def reset_state(self) -> None:
        self.potential = None

    reset, detach = reset_state, Remembering.detach_state  # SpikingJelly's names

    def extra_repr(self) -> str:
        is_number = isinstance(self.fixed_decay, float)
        decay = (
            f"{self.fixed_decay:.4g}"
            if is_number
            else "learnt"
            if self.fixed_decay is None
            else "given"
        )
        flags = [f"{name}=True" for name in ("subtract", "scale_input") if getattr(self, name)]
        return ", ".join(
            [super().extra_repr(), f"decay={decay}", *flags, f"step_mode={self.step_mode}"]
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "potential": None}  # it may be part of a graph


def _checked(decay: Decay, must_leak: bool) -> Tensor:
    try:
        decays = torch.as_tensor(decay, dtype=torch.get_default_dtype()).detach().clone()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"decay must be numbers from 0 to 1, not {decay!r:.40}") from error
    if decays.is_meta:
        return decays
    if isinstance(decay, bool) or not decays.numel() or not ((decays >= 0) & (decays <= 1)).all():
        raise InputError(f"decay must be numbers from 0 to 1, not {decay!r:.40}")
    if must_leak and (decays == 1).any():
        raise InputError("with scale_input, a decay of 1 would let no input in; lower it")
    return decays


def _gain(decay: Setting) -> Setting:
    if isinstance(decay, Tensor):
        return (1 - decay * decay).clamp(min=1e-12).sqrt()  # the root has no gradient at 0
    return (1 - decay * decay) ** 0.5
