"""Numba kernels of the few-spikes neuron: one pass over memory in each direction.

They take addresses rather than arrays, so that one kernel serves every dense memory layout and
bfloat16, which NumPy lacks. An empty ``storage`` array names the element type: float64, float32,
or uint16 for the bits of a bfloat16. ``fused.py`` checks the tensors before it calls them.
"""

import threading
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import carray, njit, prange, types
from numba.extending import intrinsic, overload
from torch import Tensor

_STORAGE = {
    torch.float64: np.empty(0, np.float64),
    torch.float32: np.empty(0, np.float32),
    torch.bfloat16: np.empty(0, np.uint16),
}
_ELEMENTS_PER_THREAD = 16_384  # below this, waking a thread costs more than it saves
QUANTISE, GATE, ALPHA_GRADIENT, PACK, UNPACK = range(5)

Addresses = tuple[int, int, int]
Grid = tuple[float, float, float]  # the quantum, the highest value and the highest level

_kernel = partial(njit, cache=True, nogil=True, error_model="numpy")
_pool = threading.Lock()  # Numba's fallback thread pool aborts when two callers enter it at once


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


@_kernel
def _view(address: int, start: int, stop: int, dtype: Any) -> np.ndarray:
    return carray(_pointer(address), stop, dtype)[start:]


@_kernel
def _encode(u: Any, grid: Grid) -> tuple[Any, Any, bool]:
    """The neuron's level and value, and whether the gradient passes. NaN fails every comparison."""
    real = type(u)
    zero, quantum, top_value, top_level = real(0), real(grid[0]), real(grid[1]), real(grid[2])
    level = np.floor(u / quantum)
    level = zero if level < zero else level
    level = top_level if level > top_level else level
    return level, level * quantum, (u >= zero) & (u <= top_value)


@_kernel
def _quantise(potential: np.ndarray, value: np.ndarray, passes: np.ndarray, grid: Grid) -> None:
    for i in range(len(potential)):
        _, encoded, passes[i] = _encode(_load(potential[i]), grid)
        value[i] = _store(encoded, value)


@_kernel
def _gate(gradient: np.ndarray, gated: np.ndarray, passes: np.ndarray) -> None:
    zero = gradient.dtype.type(0)
    for i in range(len(gradient)):
        element = gradient[i]
        gated[i] = element if passes[i] else zero


@_kernel(fastmath={"reassoc"})
def _alpha_gradient(potential: np.ndarray, gradient: np.ndarray, grid: Grid) -> float:
    total = 0.0
    for i in range(len(potential)):
        u = _load(potential[i])
        _, value, passes = _encode(u, grid)
        total += _load(gradient[i]) * (value - u if passes else value)
    return total


@_kernel
def _pack(potential: np.ndarray, packed: np.ndarray, grid: Grid) -> None:
    for i in range(len(potential)):
        level, _, _ = _encode(_load(potential[i]), grid)
        packed[i] = np.int32(level) if level > 0 else 0


@_kernel
def _unpack(plane: np.ndarray, packed: np.ndarray, mask: int) -> None:
    zero, one = _store(np.float32(0), plane), _store(np.float32(1), plane)
    for i in range(len(plane)):
        plane[i] = one if packed[i] & np.uint8(mask) else zero


@_kernel
def _run_span(
    job: int, storage: np.ndarray, start: int, stop: int, addresses: Addresses, grid: Grid
) -> float:
    source = _view(addresses[0], start, stop, storage.dtype)
    target = _view(addresses[1], start, stop, storage.dtype)
    octets = _view(addresses[2], start, stop, np.uint8)
    if job == QUANTISE:
        _quantise(source, target, octets, grid)
    elif job == GATE:
        _gate(source, target, octets)
    elif job == PACK:
        _pack(source, octets, grid)
    elif job == UNPACK:
        _unpack(target, octets, int(grid[2]))
    else:
        return _alpha_gradient(source, target, grid)
    return 0.0


@_kernel(parallel=True)
def _run_parts(
    job: int, storage: np.ndarray, size: int, parts: int, addresses: Addresses, grid: Grid
) -> float:
    totals = np.empty(parts)
    for part in prange(parts):
        start, stop = size * part // parts, size * (part + 1) // parts
        totals[part] = _run_span(job, storage, start, stop, addresses, grid)
    total = 0.0
    for part_total in totals:
        total += part_total
    return total


def run(job: int, source: Tensor, target: Tensor, octets: Tensor, grid: Grid) -> float:
    """Run one kernel over dense CPU tensors of equal shape and strides, on torch's thread count.

    - QUANTISE: from potentials, write the values, and in ``octets`` where the gradient passes.
    - GATE: from a gradient, write what ``octets`` lets pass.
    - ALPHA_GRADIENT: from potentials, and the gradient in ``target``, return α·dL/dα.
    - PACK: from potentials, write the levels to ``octets``.
    - UNPACK: write 1 where ``octets`` shares a bit with the grid's highest level, else 0.
    """
    storage, size = _STORAGE[source.dtype], source.numel()
    addresses = (source.data_ptr(), target.data_ptr(), octets.data_ptr())
    parts = min(size // _ELEMENTS_PER_THREAD, torch.get_num_threads())
    if parts < 2 or not _pool.acquire(blocking=False):
        return _run_span(job, storage, 0, size, addresses, grid)
    try:
        return _run_parts(job, storage, size, parts, addresses, grid)
    finally:
        _pool.release()
