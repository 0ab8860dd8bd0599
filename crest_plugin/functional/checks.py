"""Validation of settings, with errors that name the argument."""

import math
from numbers import Integral, Real
from typing import Any


def whole_number(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return ``value`` as an int in ``[low, high]``, or raise ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    """Return ``value`` as a finite float above zero, or raise ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Any) -> None:
    """Raise ``ValueError`` unless ``value`` is among ``choices``."""
    if value not in tuple(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
