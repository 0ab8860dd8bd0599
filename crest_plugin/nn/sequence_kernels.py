"""Numba kernels of ``dynamics.py``'s neuron.

Each thread takes its neurons a block at a time through all of time, so that their state stays in
the cache, and in registers between merged updates. There a neuron is its last potential and level:
the reset is part of the next update, which makes both hosts' orders one formula.
"""

import ctypes
import struct
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np
from numba import carray, cfunc, types
from numba.np.unsafe.ndarray import to_fixed_tuple
from torch import Tensor

from crest_plugin.kernels import openmp
from crest_plugin.kernels.compiling import can_cache, kernel
from crest_plugin.kernels.lanes import WIDTH, absolute, ceil, filled, floor, load, store, where
from crest_plugin.kernels.openmp import thread_count, thread_index
from crest_plugin.nn.dynamics import Dynamics, Setting, Shape, Surrogate

_SHAPES = get_args(Shape)
BOX, ATAN, SIGMOID = (_SHAPES.index(shape) for shape in ("box", "atan", "sigmoid"))

_PARALLEL_FROM = 32_768  # updates; below this, waking threads costs more than it saves
_REPLAYED = 2**16  # potentials that the second cache holds
_LEAST_BLOCK, _BLOCK = 512, 4096  # neurons; shorter runs defeat the prefetcher
_GAP = 16  # between rows, which would share the cache's sets if they lay a power of two apart

# An operand is one number or a tensor. The first four can be given a gradient.
STATE, DECAY, GAIN, THRESHOLD, OF_LAST = range(5)
# The request that all threads read: whole numbers, addresses (0 for none), and real numbers.
IS_BACKWARD, THREADED, STEPS, NEURONS, MERGED, SHAPE = range(6)
IS_LATE, IS_READOUT, SUBTRACTS, ZEROES, RESET_LEARNS = range(6, 11)
CURRENTS, VALUES, RESULT, OPERANDS = range(11, 15)
OF_OPERANDS, NUMBERS = OPERANDS + 5, OPERANDS + 9
TOP, REST, SHARPNESS, UNIT, _FIELDS = range(NUMBERS + 5, NUMBERS + 10)
_LAYOUT = struct.Struct(f"{NUMBERS}q{_FIELDS - NUMBERS}d")
_Request = ctypes.c_double * _FIELDS

inlined = kernel(forceinline=True)


class _Kind(NamedTuple):
    """The choices that the innermost loops ask for."""

    is_binary: bool = False
    is_late: bool = False
    subtracts: bool = False
    zeroes: bool = False
    is_box: bool = False
    is_merged: bool = False
    is_unusual: bool = False  # it may be a readout, rest off 0, or learn its threshold


# These get loops of their own, without the branches.
_GRADED = _Kind(is_box=True)
_SPIKINGJELLYS = _Kind(is_binary=True, zeroes=True)
_SNNTORCHS = _Kind(is_binary=True, is_late=True, subtracts=True)
_SPIKINGJELLYS_MERGED = _SPIKINGJELLYS._replace(is_merged=True)
_SNNTORCHS_MERGED = _SNNTORCHS._replace(is_merged=True)


class _Rule(NamedTuple):
    kind: _Kind
    top: float
    rest: float


@inlined
def _clamped(x: Any, low: Any, high: Any) -> Any:
    return where(x < low, low, where(x > high, high, x))  # NaN fails both, and stays


@inlined
def _level(u: Any, threshold: Any, rule: _Rule, dtype: Any) -> Any:
    if rule.kind.is_binary:
        if rule.kind.is_late:
            return where(u > threshold, filled(1, dtype), 0)
        return where(u >= threshold, filled(1, dtype), 0)
    ratio = u / threshold
    return _clamped(ceil(ratio) - 1 if rule.kind.is_late else floor(ratio), 0, rule.top)


@inlined
def _after_reset(u: Any, level: Any, threshold: Any, rule: _Rule) -> Any:
    if rule.kind.zeroes:
        return where(level > 0, rule.rest, u)
    return u - level * threshold if rule.kind.subtracts and not rule.kind.is_late else u


@inlined
def _charged(u: Any, level: Any, drive: Any, decay: Any, threshold: Any, rule: _Rule) -> Any:
    kept = _after_reset(u, level, threshold, rule)
    u = (decay * (kept - rule.rest) + rule.rest if rule.rest else decay * kept) + drive
    return u - level * threshold if rule.kind.subtracts and rule.kind.is_late else u


@inlined
def _falling_exponential(a: Any) -> Any:
    """e^−a for a ≥ 0, to within 1e-13: a short series, squared six times."""
    y = where(a > 32, 32, a) * (-1 / 64)
    power = 1 + y * (1 / 7)
    for order in (6, 5, 4, 3, 2, 1):
        power = 1 + y * (1 / order) * power
    for _ in range(6):
        power = power * power
    return power


@inlined
def _slope(u: Any, threshold: Any, rule: _Rule, shape: int, sharpness: float) -> Any:
    """The level's derivative by the potential."""
    if rule.kind.is_box:
        return where((u >= 0) & (u <= threshold * rule.top), 1 / threshold, 0)
    nearest = threshold if rule.kind.is_binary else _clamped(u, threshold, threshold * rule.top)
    far = absolute(u - nearest) * sharpness
    if shape == ATAN:
        return (sharpness / 2) / (1 + far * far * (np.pi**2 / 4))
    if shape == SIGMOID:
        fall = _falling_exponential(far)
        return sharpness * fall / ((1 + fall) * (1 + fall))
    return 1 / ((1 + far) * (1 + far))


@inlined
def _operand(whole: Any, reals: Any, which: int, index: int, count: int, dtype: Any) -> Any:
    address = whole[OPERANDS + which]
    return load(address, index, count, dtype) if address else filled(reals[NUMBERS + which], dtype)


@inlined
def _add_gradient(
    whole: Any, which: int, index: int, count: int, part: Any, starts: bool, dtype: Any
) -> None:
    address = whole[OF_OPERANDS + which]
    store(address, index, count, part if starts else part + load(address, index, count, dtype))


@inlined
def _updates(
    whole: Any,
    reals: Any,
    rule: _Rule,
    start: int,
    stop: int,
    kept: Any,
    is_replay: bool,
    dtype: Any,
) -> None:
    """Run a block forward. Row 0 of ``kept`` is its potentials; a replay keeps each in a row."""
    steps, merged = whole[STEPS], whole[MERGED] if rule.kind.is_merged else 1
    is_readout = rule.kind.is_unusual and whole[IS_READOUT] != 0
    address, pitch = np.int64(kept.ctypes.data), kept.shape[1]
    for step in range(steps):
        for index in range(start, stop, WIDTH):
            count, place = stop - index, step * whole[NEURONS] + index
            own = index - start + (step * merged * pitch if is_replay else 0)
            decay = _operand(whole, reals, DECAY, index, count, dtype)
            threshold = _operand(whole, reals, THRESHOLD, index, count, dtype)
            gain = _operand(whole, reals, GAIN, index, count, dtype)
            drive, total = load(whole[CURRENTS], place, count, dtype) * gain, filled(0, dtype)
            u = (
                load(address, own, WIDTH, dtype)
                if step
                else _operand(whole, reals, STATE, index, count, dtype)
            )
            level = _level(u, threshold, rule, dtype) if step or rule.kind.is_late else total
            for _ in range(merged):
                u = _charged(u, level, drive, decay, threshold, rule)
                level = _level(u, threshold, rule, dtype)
                if is_replay:
                    own += pitch
                    store(address, own, WIDTH, u)
                else:
                    total = total + (u if is_readout else level)
            if is_replay:
                continue
            store(whole[VALUES], place, count, total * reals[UNIT])
            if step < steps - 1:
                store(address, own, WIDTH, u)
            else:
                last = u if rule.kind.is_late else _after_reset(u, level, threshold, rule)
                store(whole[RESULT], index, count, last)


@inlined
def _gradients(
    whole: Any, reals: Any, rule: _Rule, start: int, stop: int, kept: Any, dtype: Any
) -> None:
    """Run a block backward over its replay. Row 0 of ``kept`` carries the state's gradient."""
    steps, merged, shape = whole[STEPS], whole[MERGED] if rule.kind.is_merged else 1, whole[SHAPE]
    address, pitch, nothing = np.int64(kept.ctypes.data), kept.shape[1], filled(0, dtype)
    is_readout = rule.kind.is_unusual and whole[IS_READOUT] != 0
    learns_threshold = rule.kind.is_unusual and whole[OF_OPERANDS + THRESHOLD] != 0
    learns_reset = (rule.kind.subtracts or rule.kind.zeroes) and not rule.kind.is_late
    learns_reset, learns_decay = (
        learns_reset and whole[RESET_LEARNS] != 0,
        whole[OF_OPERANDS + DECAY],
    )
    for step in range(steps - 1, -1, -1):
        is_last = step == steps - 1
        for index in range(start, stop, WIDTH):
            count, place, own = stop - index, step * whole[NEURONS] + index, index - start
            decay = _operand(whole, reals, DECAY, index, count, dtype)
            threshold = _operand(whole, reals, THRESHOLD, index, count, dtype)
            of_sent = load(whole[VALUES], place, count, dtype) * reals[UNIT]
            of_kept = (
                _operand(whole, reals, OF_LAST, index, count, dtype)
                if is_last
                else load(address, own, WIDTH, dtype)
            )
            u = load(address, own + (step + 1) * merged * pitch, WIDTH, dtype)
            # A late reset has not met the last state.
            level = nothing if is_last and rule.kind.is_late else _level(u, threshold, rule, dtype)
            of_drive, of_decay, of_threshold = nothing, nothing, nothing
            for row in range((step + 1) * merged - 1, step * merged - 1, -1):
                of_level = of_sent
                if learns_reset:
                    of_level = of_sent - of_kept * (
                        u - rule.rest if rule.kind.zeroes else threshold
                    )
                if not is_readout:
                    of_level = of_level * _slope(u, threshold, rule, shape, reals[SHARPNESS])
                of_u = of_level + (where(level > 0, 0, of_kept) if rule.kind.zeroes else of_kept)
                before = (
                    load(address, own + row * pitch, WIDTH, dtype)
                    if row
                    else _operand(whole, reals, STATE, index, count, dtype)
                )
                earlier = (
                    _level(before, threshold, rule, dtype) if row or rule.kind.is_late else nothing
                )
                if learns_decay:
                    leaking = _after_reset(before, earlier, threshold, rule) - rule.rest
                    of_decay = of_decay + of_u * leaking
                if learns_threshold and not is_readout:
                    nearest = _clamped(u / threshold, 0 if rule.kind.is_box else 1, rule.top)
                    of_threshold = of_threshold - of_level * nearest
                    if rule.kind.subtracts:
                        taken = earlier * of_u if rule.kind.is_late else level * of_kept
                        of_threshold = of_threshold - taken
                u, level, of_kept, of_drive = before, earlier, of_u * decay, of_drive + of_u
            store(address, own, WIDTH, of_kept)
            gain = _operand(whole, reals, GAIN, index, count, dtype)
            store(whole[RESULT], place, count, of_drive * gain)
            if learns_decay:
                _add_gradient(whole, DECAY, index, count, of_decay, is_last, dtype)
            if learns_threshold:
                _add_gradient(whole, THRESHOLD, index, count, of_threshold, is_last, dtype)
            if whole[OF_OPERANDS + GAIN]:
                of_gain = of_drive * load(whole[CURRENTS], place, count, dtype)
                _add_gradient(whole, GAIN, index, count, of_gain, is_last, dtype)
            if whole[OF_OPERANDS + STATE] and not step:
                of_state = where(level > 0, 0, of_kept) if rule.kind.zeroes else of_kept
                _add_gradient(whole, STATE, index, count, of_state, True, dtype)


@inlined
def _blocks(
    whole: Any, reals: Any, kind: _Kind, first: int, last: int, kept: Any, dtype: Any
) -> None:
    rule, block = (
        _Rule(kind, reals[TOP], reals[REST] if kind.is_unusual else 0.0),
        kept.shape[1] - _GAP,
    )
    for start in range(first, last, block):
        stop = min(start + block, last)
        if whole[IS_BACKWARD]:
            _updates(whole, reals, rule, start, stop, kept, True, dtype)
            _gradients(whole, reals, rule, start, stop, kept, dtype)
        else:
            _updates(whole, reals, rule, start, stop, kept, False, dtype)


@kernel
def _run_share(request: Any, dtype: Any) -> None:
    # Copies, which the compiler can tell that no store changes.
    whole = to_fixed_tuple(carray(request, NUMBERS, np.int64), NUMBERS)
    reals = to_fixed_tuple(carray(request, _FIELDS, np.float64), _FIELDS)
    thread, threads = (thread_index(), thread_count()) if whole[THREADED] else (0, 1)
    vectors = -(-whole[NEURONS] // WIDTH)
    first = vectors * thread // threads * WIDTH
    last = min(vectors * (thread + 1) // threads * WIDTH, whole[NEURONS])
    rows = whole[STEPS] * whole[MERGED] + 1 if whole[IS_BACKWARD] else 1
    block = min(max(_REPLAYED // rows // WIDTH * WIDTH, _LEAST_BLOCK), _BLOCK, vectors * WIDTH)
    kept = np.empty((rows, block + _GAP), dtype)
    kind = _Kind(
        reals[TOP] == 1,
        whole[IS_LATE] != 0,
        whole[SUBTRACTS] != 0,
        whole[ZEROES] != 0,
        whole[SHAPE] == BOX,
        whole[MERGED] > 1,
        whole[IS_READOUT] != 0 or reals[REST] != 0 or whole[OF_OPERANDS + THRESHOLD] != 0,
    )
    if kind == _GRADED:
        _blocks(whole, reals, _GRADED, first, last, kept, dtype)
    elif kind == _SPIKINGJELLYS:
        _blocks(whole, reals, _SPIKINGJELLYS, first, last, kept, dtype)
    elif kind == _SNNTORCHS:
        _blocks(whole, reals, _SNNTORCHS, first, last, kept, dtype)
    elif kind == _SPIKINGJELLYS_MERGED:
        _blocks(whole, reals, _SPIKINGJELLYS_MERGED, first, last, kept, dtype)
    elif kind == _SNNTORCHS_MERGED:
        _blocks(whole, reals, _SNNTORCHS_MERGED, first, last, kept, dtype)
    else:
        _blocks(whole, reals, kind, first, last, kept, dtype)


def _in_float32(request: Any) -> None:
    _run_share(request, np.float32)


def _in_float64(request: Any) -> None:
    _run_share(request, np.float64)


@cache
def _compiled(itemsize: int) -> Any:
    entry = _in_float32 if itemsize == 4 else _in_float64
    return cfunc(types.void(types.voidptr), cache=can_cache(entry), error_model="numpy")(entry)


def run(
    currents: Tensor,
    operands: list[Setting],
    values: Tensor,
    result: Tensor,
    of_operands: list[Tensor | None] | None,
    dynamics: Dynamics,
    unit: float,
) -> None:
    """One pass, as ``sequence.py`` describes it, on torch's threads."""
    surrogate, steps = dynamics.surrogate, len(currents)
    assert isinstance(surrogate, Surrogate)
    threaded = currents.numel() * dynamics.merged >= _PARALLEL_FROM and openmp.AVAILABLE
    tensors = (currents, values, result, *operands, *(of_operands or [None] * 4))
    request = _Request()
    _LAYOUT.pack_into(
        request,
        0,
        *(of_operands is not None, threaded, steps, currents.numel() // steps, dynamics.merged),
        *(_SHAPES.index(surrogate.shape), dynamics.resets_late, dynamics.is_readout),
        *(dynamics.reset == "subtract", dynamics.reset == "zero", dynamics.reset_learns),
        *[x.data_ptr() if isinstance(x, Tensor) else 0 for x in tensors],
        *[0.0 if isinstance(x, Tensor) else x for x in operands],
        *(dynamics.top, dynamics.rest, surrogate.sharpness, unit),
    )
    function = _compiled(currents.itemsize)
    if threaded:
        openmp.on_all_threads(function.address, request)
    else:
        function.ctypes(request)
