"""Validation of settings, with errors that name the argument."""

import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from crest_plugin.errors import InputError

Made = TypeVar("Made")

MAX_PIXELS = 2**25  # 8,192 × 4,096; the largest event sensors have about 2²⁰


def whole_number(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """Return ``value`` as an int in ``[low, high]``, or raise ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise InputError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def positive_number(name: str, value: Any) -> float:
    """Return ``value`` as a finite float above zero, or raise ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def non_negative_number(name: str, value: Any) -> float:
    """Return ``value`` as a finite float of at least zero, or raise ``ValueError``."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Any) -> None:
    """Raise ``ValueError`` unless ``value`` is among ``choices``."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_pixels(name: str, width: int, height: int) -> None:
    """Refuse an image far larger than any event sensor before memory is claimed for it."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width}×{height}, past the limit of {MAX_PIXELS:,} pixels")


def sides_of(
    name: str, value: Any, form: str = "(W, H) or (W, H, P)", longest: int = 3
) -> tuple[int, ...]:
    """Return an image's size as a tuple of ints, or raise ``ValueError``."""
    if np.array(value, object).ndim != 1 or not 2 <= len(value) <= longest:
        raise InputError(f"{name} must be {form}, not {value!r}")
    sides = tuple(whole_number(f"each side of {name}", side) for side in value)
    check_pixels(name, *sides[:2])
    return sides


def list_of(name: str, value: Any, longest: int) -> list[Any]:
    """Return a sequence of at most ``longest`` entries as a list, or raise ``InputError``."""
    if not isinstance(value, list | tuple | range | np.ndarray):
        raise InputError(f"{name} must be a list such as [8, 16], not {value!r}")
    if len(value) > longest:
        raise InputError(f"{name} has {len(value):,} entries, past the limit of {longest:,}")
    return list(value)


def called(function: Callable[..., Made], what: str, *args: Any, **options: Any) -> Made:
    """Call ``function`` with users' ``options``. Only a wrong or missing name is their mistake."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **options)
    except TypeError as error:
        names = list(signature.parameters.values())[len(args) :]
        known = ", ".join(entry.name for entry in names if entry.kind is not entry.VAR_KEYWORD)
        raise InputError(f"in {what}: {error} (it takes {known or 'no settings'})") from error
    return function(*args, **options)
