"""Numba kernels of the few-spikes neuron: one pass over memory in each direction.

They take addresses rather than arrays, so that one kernel serves every dense memory layout and
bfloat16, which NumPy lacks and which is held as uint16. ``fused.py`` checks the tensors first.
"""

import ctypes
import struct
from typing import Any, get_args

import numpy as np
import torch
from numba import carray, cfunc, types
from numba.extending import intrinsic, overload
from torch import Tensor

from crest_plugin.kernels import openmp
from crest_plugin.kernels.compiling import can_cache, kernel
from crest_plugin.kernels.jobs import Grid, Job
from crest_plugin.kernels.openmp import thread_count, thread_index

DTYPES = (torch.float32, torch.bfloat16, torch.float64)

_JOB_NUMBERS = {job: number for number, job in enumerate(get_args(Job))}
QUANTISE, GATE, PACK, UNPACK = (_JOB_NUMBERS[job] for job in ("quantise", "gate", "pack", "unpack"))
_PARALLEL_FROM = 32_768  # elements; below this, waking threads costs more than it saves
_MOST_THREADS = 64
# All threads read one request: the job, bytes an element, elements, whether it is threaded and
# three addresses; then the grid. After those, each thread has a place for its sum.
_HEADER = struct.Struct("7q3d")
_FIRST_SUM = _HEADER.size // 8
_Request = ctypes.c_double * (_FIRST_SUM + _MOST_THREADS)


@intrinsic
def _pointer(_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(address), generate


def _load(stored: Any) -> Any:
    """A stored element as a float of at least 32 bits. Compiled code only."""
    raise NotImplementedError


def _store(value: Any, storage: np.ndarray) -> Any:
    """A float as an element of ``storage``. Compiled code only."""
    raise NotImplementedError


@overload(_load)
def _compile_load(stored):  # type: ignore[no-untyped-def]  # Numba compares the signatures
    if stored == types.uint16:
        return lambda stored: np.uint32(np.uint32(stored) << 16).view(np.float32)
    return lambda stored: stored


@overload(_store)
def _compile_store(value, storage):  # type: ignore[no-untyped-def]
    def round_to_even_bfloat16(value, storage):  # type: ignore[no-untyped-def]
        bits = np.float32(value).view(np.uint32)
        return np.uint16(np.uint32(bits + 0x7FFF + ((bits >> 16) & 1)) >> 16)

    return round_to_even_bfloat16 if storage.dtype == types.uint16 else lambda value, storage: value


@kernel
def _view(address: int, start: int, stop: int, dtype: Any) -> np.ndarray:
    return carray(_pointer(address), stop, dtype)[start:]


@kernel
def _encode(u: Any, grid: Grid) -> tuple[Any, Any, bool]:
    """The neuron's level and value, and whether the gradient passes. NaN fails every comparison."""
    real = type(u)
    zero, quantum, top_value, top_level = real(0), real(grid[0]), real(grid[1]), real(grid[2])
    level = np.floor(u / quantum)
    level = zero if level < zero else level
    level = top_level if level > top_level else level
    return level, level * quantum, (u >= zero) & (u <= top_value)


@kernel
def _quantise(potential: np.ndarray, value: np.ndarray, passes: np.ndarray, grid: Grid) -> None:
    for i in range(len(potential)):
        _, encoded, passes[i] = _encode(_load(potential[i]), grid)
        value[i] = _store(encoded, value)


@kernel
def _gate(gradient: np.ndarray, gated: np.ndarray, passes: np.ndarray) -> None:
    zero = gradient.dtype.type(0)
    for i in range(len(gradient)):
        element = gradient[i]
        gated[i] = element if passes[i] else zero


@kernel(fastmath={"reassoc"})
def _alpha_gradient(potential: np.ndarray, gradient: np.ndarray, grid: Grid) -> float:
    total = 0.0
    for i in range(len(potential)):
        u = _load(potential[i])
        _, value, passes = _encode(u, grid)
        total += _load(gradient[i]) * (value - u if passes else value)
    return total


@kernel
def _pack(potential: np.ndarray, packed: np.ndarray, grid: Grid) -> None:
    for i in range(len(potential)):
        level, _, _ = _encode(_load(potential[i]), grid)
        packed[i] = np.int32(level) if level > 0 else 0


@kernel
def _unpack(plane: np.ndarray, packed: np.ndarray, mask: int) -> None:
    zero, one = _store(np.float32(0), plane), _store(np.float32(1), plane)
    for i in range(len(plane)):
        plane[i] = one if packed[i] & np.uint8(mask) else zero


@kernel
def _run_span(job: int, dtype: Any, start: int, stop: int, addresses: Any, grid: Grid) -> float:
    source = _view(addresses[0], start, stop, dtype)
    target = _view(addresses[1], start, stop, dtype)
    byte_map = _view(addresses[2], start, stop, np.uint8)
    if job == QUANTISE:
        _quantise(source, target, byte_map, grid)
    elif job == GATE:
        _gate(source, target, byte_map)
    elif job == PACK:
        _pack(source, byte_map, grid)
    elif job == UNPACK:
        _unpack(target, byte_map, int(grid[2]))
    else:
        return _alpha_gradient(source, target, grid)
    return 0.0


@cfunc(types.void(types.voidptr), cache=can_cache(_run_span.py_func), error_model="numpy")
def _run_thread(request: Any) -> None:
    integers = carray(request, _FIRST_SUM, np.int64)
    floats = carray(request, _FIRST_SUM + _MOST_THREADS, np.float64)
    job, itemsize, size, threaded = integers[0], integers[1], integers[2], integers[3]
    addresses = (integers[4], integers[5], integers[6])
    grid = (floats[7], floats[8], floats[9])
    thread, threads = (thread_index(), min(thread_count(), _MOST_THREADS)) if threaded else (0, 1)
    if thread >= threads:
        return
    start, stop = size * thread // threads, size * (thread + 1) // threads
    if itemsize == 4:
        total = _run_span(job, np.float32, start, stop, addresses, grid)
    elif itemsize == 2:
        total = _run_span(job, np.uint16, start, stop, addresses, grid)
    else:
        total = _run_span(job, np.float64, start, stop, addresses, grid)
    floats[_FIRST_SUM + thread] = total


def run(
    job: Job,
    source: Tensor,
    target: Tensor,
    byte_map: Tensor,
    grid: Grid,
    gain: Tensor | None = None,
) -> float | None:
    """Run one job over dense CPU tensors of equal shape and strides, on torch's threads."""
    if gain is not None:
        alpha = float(gain.detach())
        grid = (grid[0] * alpha, grid[1] * alpha, grid[2])
    request, size = _Request(), source.numel()
    threaded = size >= _PARALLEL_FROM and openmp.AVAILABLE
    addresses = (source.data_ptr(), target.data_ptr(), byte_map.data_ptr())
    _HEADER.pack_into(
        request, 0, _JOB_NUMBERS[job], source.itemsize, size, threaded, *addresses, *grid
    )
    if threaded:
        openmp.on_all_threads(_run_thread.address, request)
    else:
        _run_thread.ctypes(request)
    return sum(request[_FIRST_SUM:]) if job == "alpha_gradient" else None
