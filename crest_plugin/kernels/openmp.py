"""Running a compiled function on torch's own OpenMP threads.

Numba's ``parallel=True`` would bring its own thread count, which overwrites torch's, and where
the system lacks libgomp a second pool that fights torch's for the cores.
"""

import ctypes

import torch
from llvmlite import binding
from numba import types

from crest_plugin.torch_internals import LIBRARY_PATH

_torch = ctypes.CDLL(LIBRARY_PATH)  # look-ups in it reach the OpenMP runtime that it links
_fork = getattr(_torch, "GOMP_parallel", None)
AVAILABLE = _fork is not None
_NEVER_CALLED = ctypes.CFUNCTYPE(ctypes.c_int)(int)  # the linker needs some address even so

if _fork is not None:
    _fork.argtypes = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    _fork.restype = None


def _query(name: str) -> types.ExternalFunction:
    """An OpenMP function for compiled code. Naming it, not its address, lets that be cached."""
    function = getattr(_torch, name) if AVAILABLE else _NEVER_CALLED
    binding.add_symbol(f"crest_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return types.ExternalFunction(f"crest_{name}", types.intc())


# Only for code that runs under ``on_all_threads``.
thread_index, thread_count = _query("omp_get_thread_num"), _query("omp_get_num_threads")


def on_all_threads(function_address: int, argument: ctypes.Array) -> None:
    """Call a C function ``void(void *)`` once on each of torch's threads. Needs ``AVAILABLE``."""
    assert _fork is not None
    _fork(function_address, argument, torch.get_num_threads(), 0)
