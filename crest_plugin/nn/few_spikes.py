"""The few-spikes code in portable tensor operations.

With K steps and range α, the quantum is s = α·2⁻ᴷ and a potential U has the level
n = clamp(floor(U / s), 0, 2ᴷ − 1). Its value is n·s. Its spike at step t = 1…K is bit K − t of n
and weighs α·2⁻ᵗ. Value and spikes both derive from n, so they cannot disagree.
"""

from typing import TypeVar

import torch
from torch import Tensor

from crest_plugin.checks import positive_number, whole_number

MAX_STEPS = 24  # float32 holds every level up to 2²⁴ exactly
BP_HALF_WIDTH = 0.5  # β of the paper's Eq. 5, which leaves it open; 0.5 is the usual STBP window

Alpha = float | Tensor  # a tensor is a scalar that is being learnt
AnyAlpha = TypeVar("AnyAlpha", bound=Alpha)


def check_settings(steps: int, alpha: float) -> None:
    """Refuse a K or an α that is out of range."""
    whole_number("steps", steps, high=MAX_STEPS)
    positive_number("alpha", alpha)


def quantum_of(steps: int, alpha: AnyAlpha) -> AnyAlpha:
    """s = α·2⁻ᴷ, the weight of the last spike."""
    return alpha / 2**steps


def at_least_float32(u: Tensor) -> Tensor:
    """``u`` in the precision in which levels are decided."""
    return u.to(torch.promote_types(u.dtype, torch.float32))


def levels(u: Tensor, steps: int, alpha: Alpha) -> Tensor:
    """The level n of each potential, as floats of at least 32 bits, without gradient."""
    ratio = exact_ratio(at_least_float32(u.detach()), quantum_of(steps, alpha))
    return ratio.floor().clamp(0, 2**steps - 1)


def exact_ratio(u: Tensor, quantum: float | Tensor) -> Tensor:
    """``u / quantum``, rounded alike on every device, with no gradient towards the quantum."""
    # CUDA multiplies by the reciprocal of a Python number, which misplaces level boundaries.
    quantum = (u.new_ones(()) * quantum).detach()
    if u.is_cuda and torch.compiler.is_compiling():
        # Compiled division is approximate there. Rounded from float64 it is exact.
        return (u.double() / quantum.double()).to(u.dtype)
    return u / quantum


def packed_spikes(u: Tensor, steps: int, alpha: Alpha) -> Tensor:
    """The levels as small integers, whose bits are the spikes."""
    return levels(u, steps, alpha).to(torch.uint8 if steps <= 8 else torch.int32)


def count_bits(packed: Tensor, steps: int) -> Tensor:
    """The number of spikes in each packed train."""
    counts = packed & 1
    for bit in range(1, steps):
        counts += (packed >> bit).bitwise_and_(1)
    return counts


def spikes(u: Tensor, steps: int, alpha: Alpha) -> Tensor:
    """The spike trains ``[steps, *u.shape]`` of 0 and 1, first step first. NaN stays NaN."""
    level = levels(u, steps, alpha)
    planes = [(level / 2**bit).floor() % 2 for bit in reversed(range(steps))]
    return torch.stack(planes).to(u.dtype)


def conjoint_value(u: Tensor, steps: int, alpha: Alpha) -> Tensor:
    """The value n·s, with gradient 1 on 0 ≤ U ≤ α − s and 0 elsewhere (Eq. 9-12)."""
    wide = at_least_float32(u)
    passes = (wide >= 0) & (wide <= alpha - quantum_of(steps, alpha))
    return _with_gradient(u, steps, alpha, torch.where(passes, wide, 0))


def bp_value(u: Tensor, steps: int, alpha: Alpha, half_width: float = BP_HALF_WIDTH) -> Tensor:
    """The value n·s, with FSN-BP's gradient: a rectangular surrogate for each spike (Eq. 4-5)."""
    wide = at_least_float32(u)
    with torch.no_grad():
        remaining, slope = wide, torch.zeros_like(wide)
        for step, fired in enumerate(spikes(wide, steps, alpha), start=1):
            threshold = alpha / 2**step
            near = (remaining - threshold).abs() <= half_width
            slope = slope + near.to(wide.dtype) * (threshold / (2 * half_width))
            remaining = remaining - fired * threshold
    return _with_gradient(u, steps, alpha, torch.where(slope > 0, wide, 0) * slope)


def spike_count_trend(u: Tensor, steps: int, alpha: Alpha) -> Tensor:
    """A smooth stand-in for the number of spikes, which jumps about with the bits of n.

    It is ½·log₂(1 + n), since half the bits below the leading one are set on average.
    """
    smooth_level = (at_least_float32(u) / quantum_of(steps, alpha)).clamp(0, 2**steps - 1)
    return torch.log2(1 + smooth_level) / 2


def _with_gradient(u: Tensor, steps: int, alpha: Alpha, stand_in: Tensor) -> Tensor:
    """The neuron's value, with the gradient of ``stand_in`` towards ``u``."""
    fixed_alpha = alpha.detach() if isinstance(alpha, Tensor) else alpha
    value = levels(u, steps, alpha) * quantum_of(steps, fixed_alpha)
    result = value + (stand_in - stand_in.detach())
    if isinstance(alpha, Tensor):
        # The value scales with U and α together, so α·∂/∂α = value − U·∂/∂U.
        result = result + (value - stand_in.detach()) * ((alpha - fixed_alpha) / fixed_alpha)
    return result.to(u.dtype)
