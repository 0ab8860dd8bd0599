"""Triton kernels of ``dynamics.py``'s neuron: ``sequence_kernels.py``'s passes, in GPU memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from crest_plugin.nn.dynamics import Dynamics, Setting, Surrogate

_BLOCK = 512


@triton.jit
def _operand(
    tensor: tl.tensor, number: tl.tensor, index: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    """``number`` is the operand, or with a tensor 1 if that has one element for each neuron."""
    if tensor is None:
        block = tl.zeros(index.shape, tl.float32) + number
    else:
        block = tl.load(tensor + tl.where(number > 0, index, 0), inside, 1.0)
    return block


@triton.jit
def _level(
    u: tl.tensor,
    threshold: tl.tensor,
    top: tl.tensor,
    IS_BINARY: tl.constexpr,
    IS_LATE: tl.constexpr,
) -> tl.tensor:
    if IS_BINARY:
        level = (u > threshold if IS_LATE else u >= threshold).to(tl.float32)
    else:
        ratio = tl.div_rn(u, threshold)  # Triton's own `/` is approximate
        level = tl.ceil(ratio) - 1 if IS_LATE else tl.floor(ratio)
        level = tl.where(level < 0, 0, tl.where(level > top, top, level))
    return level


@triton.jit
def _after_reset(
    u: tl.tensor,
    level: tl.tensor,
    threshold: tl.tensor,
    rest: tl.tensor,
    RESET: tl.constexpr,
    IS_LATE: tl.constexpr,
) -> tl.tensor:
    if RESET == "zero":
        u = tl.where(level > 0, rest, u)
    elif RESET == "subtract" and not IS_LATE:
        u -= level * threshold
    return u


@triton.jit
def _slope(
    u: tl.tensor, threshold: tl.tensor, top: tl.tensor, sharpness: tl.tensor, SHAPE: tl.constexpr
) -> tl.tensor:
    far = sharpness * tl.abs(u - tl.minimum(tl.maximum(u, threshold), top * threshold))
    if SHAPE == "box":
        slope = tl.where((u >= 0) & (u <= top * threshold), 1 / threshold, 0)
    elif SHAPE == "atan":
        slope = sharpness / 2 / (1 + far * far * 2.4674011002723395)  # π²/4
    elif SHAPE == "sigmoid":
        fall = tl.exp(-far)
        slope = sharpness * fall / ((1 + fall) * (1 + fall))
    else:
        slope = 1 / ((1 + far) * (1 + far))
    return slope


@triton.jit(do_not_specialize=["steps", "merged"])
def _run_block(
    currents: tl.tensor,
    values: tl.tensor,
    result: tl.tensor,
    replayed: tl.tensor,
    states: tl.tensor,
    decays: tl.tensor,
    gains: tl.tensor,
    thresholds: tl.tensor,
    of_lasts: tl.tensor,
    of_states: tl.tensor,
    of_decays: tl.tensor,
    of_gains: tl.tensor,
    of_thresholds: tl.tensor,
    state_number: tl.tensor,
    decay_number: tl.tensor,
    gain_number: tl.tensor,
    threshold_number: tl.tensor,
    of_last_number: tl.tensor,
    neurons: tl.tensor,
    steps: tl.tensor,
    merged: tl.tensor,
    top: tl.tensor,
    rest: tl.tensor,
    sharpness: tl.tensor,
    unit: tl.tensor,
    SHAPE: tl.constexpr,
    RESET: tl.constexpr,
    RESET_LEARNS: tl.constexpr,
    IS_BINARY: tl.constexpr,
    IS_LATE: tl.constexpr,
    IS_READOUT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    index = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside, nothing = index < neurons, tl.zeros([BLOCK], tl.float32)
    decay = _operand(decays, decay_number, index, inside)
    gain = _operand(gains, gain_number, index, inside)
    threshold = _operand(thresholds, threshold_number, index, inside)
    u = _operand(states, state_number, index, inside)
    first_level = _level(u, threshold, top, IS_BINARY, IS_LATE) if IS_LATE else nothing
    level, place, row = first_level, index, index
    for _ in range(steps):
        drive, total = tl.load(currents + place, inside, 0).to(tl.float32) * gain, nothing
        for _ in range(merged):
            if replayed is not None:
                tl.store(replayed + row, u, inside)
                row += neurons
            u = (
                decay * (_after_reset(u, level, threshold, rest, RESET, IS_LATE) - rest)
                + rest
                + drive
            )
            if RESET == "subtract" and IS_LATE:
                u -= level * threshold
            level = _level(u, threshold, top, IS_BINARY, IS_LATE)
            total += u if IS_READOUT else level
        if replayed is None:
            tl.store(values + place, total * unit, inside)
        place += neurons
    if replayed is None:
        last = u if IS_LATE else _after_reset(u, level, threshold, rest, RESET, IS_LATE)
        tl.store(result + index, last, inside)
    else:
        tl.debug_barrier()  # a potential may be read by another thread than wrote it
        of_kept = _operand(of_lasts, of_last_number, index, inside)
        of_decay, of_gain, of_threshold = nothing, nothing, nothing
        resetting = nothing if IS_LATE else level  # a late reset has not met the last state
        for _ in range(steps):
            place -= neurons
            x, of_x = tl.load(currents + place, inside, 0).to(tl.float32), nothing
            of_sent = tl.load(values + place, inside, 0).to(tl.float32) * unit
            for _ in range(merged):
                row -= neurons
                before = tl.load(replayed + row, inside, 0)
                earlier = _level(before, threshold, top, IS_BINARY, IS_LATE)
                earlier = tl.where(row == index, first_level, earlier)
                of_level = of_sent
                if RESET_LEARNS:
                    of_level -= of_kept * (u - rest if RESET == "zero" else threshold)
                if not IS_READOUT:
                    of_level *= _slope(u, threshold, top, sharpness, SHAPE)
                    lowest = 0.0 if SHAPE == "box" else 1.0
                    of_threshold -= of_level * tl.minimum(tl.maximum(u / threshold, lowest), top)
                of_u = of_level + (
                    tl.where(resetting > 0, 0, of_kept) if RESET == "zero" else of_kept
                )
                if RESET == "subtract":
                    of_threshold -= earlier * of_u if IS_LATE else resetting * of_kept
                kept = _after_reset(before, earlier, threshold, rest, RESET, IS_LATE)
                of_decay += of_u * (kept - rest)
                of_x += of_u
                u, resetting, of_kept = before, earlier, of_u * decay
            of_gain += of_x * x
            tl.store(result + place, of_x * gain, inside)
        if of_states is not None:
            of_state = tl.where(resetting > 0, 0, of_kept) if RESET == "zero" else of_kept
            tl.store(of_states + index, of_state, inside)
        if of_decays is not None:
            tl.store(of_decays + index, of_decay, inside)
        if of_gains is not None:
            tl.store(of_gains + index, of_gain, inside)
        if of_thresholds is not None:
            tl.store(of_thresholds + index, of_threshold, inside)


def run(
    currents: Tensor,
    operands: list[Setting],
    values: Tensor,
    result: Tensor,
    of_operands: list[Tensor | None] | None,
    dynamics: Dynamics,
    unit: float,
) -> None:
    """One pass, as ``sequence.py`` describes it, without waiting for it."""
    surrogate, steps = dynamics.surrogate, len(currents)
    assert isinstance(surrogate, Surrogate)
    neurons, replayed = currents.numel() // steps, None
    if of_operands is not None:
        replayed = currents.new_empty(currents.numel() * dynamics.merged, dtype=torch.float32)
    with torch.cuda.device_of(currents):
        _run_block[(triton.cdiv(neurons, _BLOCK),)](
            *(currents, values, result, replayed),
            *[x if isinstance(x, Tensor) else None for x in operands],
            *(of_operands or [None] * 4),
            *[float(x.numel() > 1 if isinstance(x, Tensor) else x) for x in operands],
            *(neurons, steps, dynamics.merged, float(dynamics.top), float(dynamics.rest)),
            *(float(surrogate.sharpness), float(unit), surrogate.shape, dynamics.reset),
            *(dynamics.reset_learns, dynamics.top == 1, dynamics.resets_late, dynamics.is_readout),
            _BLOCK,
            enable_fp_fusion=False,  # so that it rounds as the CPU does
        )
