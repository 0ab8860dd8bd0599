"""A neuron with memory, in portable tensor operations.

Each update leaks, takes in the input x, finds the level n and resets:

    U = rest + β·(state − rest) + gain·x
    n = clamp(floor(U / θ), 0, top)
    state = U − n·θ ("subtract"), or rest where n > 0 ("zero"), or U ("none")

One step is ``merged`` updates on the same x, and sends the sum of their levels. With θ as the
quantum this is the few-spikes neuron, and with top = 1 it is a host's LIF.
"""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from crest_plugin.nn import few_spikes

Setting = float | Tensor  # a tensor broadcasts against one step, and may be learnt
Reset = Literal["none", "subtract", "zero"]
Shape = Literal["box", "atan", "sigmoid", "fast_sigmoid"]


class Surrogate(NamedTuple):
    """A step at 0 whose derivative the kernels know. ``sharpness`` is the hosts' α or slope."""

    shape: Shape
    sharpness: float = 1.0

    def __call__(self, distance: Tensor) -> Tensor:
        """1 where ``distance`` > 0 and else 0, with the surrogate's gradient."""
        scaled = self.sharpness * distance
        if self.shape == "atan":
            smooth = torch.atan(math.pi / 2 * scaled) / math.pi
        elif self.shape == "sigmoid":
            smooth = scaled.sigmoid()
        else:
            smooth = distance / (1 + scaled.abs())
        return (distance > 0) + (smooth - smooth.detach())


CONJOINT = Surrogate("box")  # a gradient of 1/θ on 0 ≤ U ≤ top·θ


class Dynamics(NamedTuple):
    """The settings of the module's equations.

    Attributes:
        surrogate: Gives the level's gradient from U's distance to the range θ ≤ U ≤ top·θ.
        detaches_reset: No gradient flows from the reset to the level.
        resets_late: snnTorch's order. The state is U itself, the next update resets it, what is
            subtracted does not leak, and U must exceed a threshold rather than reach it.
        also_resets_at_once: snnTorch's ``reset_delay=False``.
        quantise: snnTorch's ``state_quant``, which is applied to U.
        is_readout: Send the sum of U in place of the levels. It needs the reset "none".
    """

    decay: Setting
    gain: Setting
    threshold: Setting
    top: int
    merged: int = 1
    reset: Reset = "none"
    rest: float = 0.0
    surrogate: Surrogate | Callable[[Tensor], Tensor] = CONJOINT
    detaches_reset: bool = False
    resets_late: bool = False
    also_resets_at_once: bool = False
    quantise: Callable[[Tensor], Tensor] | None = None
    is_readout: bool = False

    @property
    def reset_learns(self) -> bool:
        """Whether a gradient flows from the state through the reset to the level."""
        is_smooth = self.reset == "subtract" or (self.reset == "zero" and self.top == 1)
        return is_smooth and not (self.detaches_reset or self.resets_late)


def run_steps(
    currents: Tensor, state: Tensor | None, dynamics: Dynamics, unit: Setting
) -> tuple[Tensor, list[Tensor]]:
    """The values ``[T, ...]``, with a level worth ``unit``, and the state after each step."""
    currents = few_spikes.at_least_float32(currents)
    if state is None:
        state = torch.full_like(currents[0], dynamics.rest)
    update = _late_update if dynamics.resets_late else _update
    totals, states = [], []
    for current in currents.unbind():
        drive, total = current * dynamics.gain, None
        for _ in range(dynamics.merged):
            sent, state = update(state, drive, dynamics)
            total = sent if total is None else total + sent
        assert total is not None
        totals.append(total)
        states.append(state)
    return torch.stack(totals) * unit, states


def _update(state: Tensor, drive: Tensor, dynamics: Dynamics) -> tuple[Tensor, Tensor]:
    rest = dynamics.rest
    leaked = dynamics.decay * (state - rest) + rest if rest else dynamics.decay * state
    potential = leaked + drive
    if dynamics.is_readout:
        return potential, potential
    level = _level_with_gradient(potential, dynamics)
    resetting = level if dynamics.reset_learns else level.detach()
    return level, _reset(potential, resetting, dynamics)


def _late_update(state: Tensor, drive: Tensor, dynamics: Dynamics) -> tuple[Tensor, Tensor]:
    earlier = _level(state, dynamics)
    if dynamics.reset == "subtract":
        potential = _reset(dynamics.decay * state + drive, earlier, dynamics)
    else:
        potential = dynamics.decay * _reset(state, earlier, dynamics) + drive
    if dynamics.quantise:
        potential = dynamics.quantise(potential)
    level = _level_with_gradient(potential, dynamics)
    if dynamics.also_resets_at_once:
        return level, _reset(potential, level - earlier, dynamics)
    return level, potential


def _reset(potential: Tensor, level: Tensor, dynamics: Dynamics) -> Tensor:
    if dynamics.reset == "subtract":
        return potential - level * dynamics.threshold
    if dynamics.reset == "none":
        return potential
    fired = level if dynamics.top == 1 else level.clamp(max=1)
    return (1 - fired) * potential + fired * dynamics.rest


def _level(potential: Tensor, dynamics: Dynamics) -> Tensor:
    threshold = dynamics.threshold
    threshold = threshold.detach() if isinstance(threshold, Tensor) else threshold
    potential = potential.detach()
    if dynamics.top == 1:
        fires = potential > threshold if dynamics.resets_late else potential >= threshold
        return fires.to(potential.dtype)
    ratio = few_spikes.exact_ratio(potential, threshold)
    return (ratio.ceil() - 1 if dynamics.resets_late else ratio.floor()).clamp(0, dynamics.top)


def _level_with_gradient(potential: Tensor, dynamics: Dynamics) -> Tensor:
    threshold = dynamics.threshold
    if dynamics.surrogate == CONJOINT:
        passes = (potential >= 0) & (potential <= dynamics.top * threshold)
        stand_in = torch.where(passes, potential, 0) / threshold
    elif dynamics.top == 1:
        stand_in = dynamics.surrogate(potential - threshold)
    else:
        nearest = (potential / threshold).detach().clamp(1, dynamics.top)
        stand_in = dynamics.surrogate(potential - nearest * threshold)
    return _level(potential, dynamics) + (stand_in - stand_in.detach())
