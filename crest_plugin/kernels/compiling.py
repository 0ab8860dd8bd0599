"""How every Numba kernel of the package is compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit


def can_cache(function: Callable[..., Any]) -> bool:
    """Whether Numba has a folder that it may write this function's machine code to.

    A read-only install with no home folder has none, unless ``NUMBA_CACHE_DIR`` names one.
    """
    try:
        njit(cache=True)(function)  # looks for the folder, and compiles nothing
    except RuntimeError:
        return False
    return True


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """``@kernel`` or ``@kernel(**options)``: ``njit`` without the GIL, cached where possible.

    Division by zero gives what NumPy gives, so loops need no check for it.
    """
    if function is None:
        return lambda function: kernel(function, **options)
    return njit(function, cache=can_cache(function), nogil=True, error_model="numpy", **options)
