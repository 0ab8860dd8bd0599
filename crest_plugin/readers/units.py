"""A table's time unit: the one that it states, or else the one that a camera could have made."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.hints import MICROSECONDS, TEXT_SUFFIXES

_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis(econds?)?",
    "us": "[uµμ]s|[uµμ]secs?|micros(econds?)?",
    "ns": "ns|nsecs?|nanos(econds?)?",
}
ANY_UNIT = "|".join(_UNITS.values())
SINCE_1970 = 10**15  # µs: from 2001 on, a date shows its unit by its size
_FEW = 8  # events, which are too few to be evidence


def stated_unit(words: str) -> str | None:
    """The unit that ends a name in lower case, such as "time ms" or "tus"."""
    for unit, spellings in _UNITS.items():
        if re.fullmatch(rf"(\D* |(t|time|timestamp)(?!s$))?({spellings})", words):
            return unit
    return None


def assumed_unit(columns: Mapping[str, np.ndarray], name: str, path: Path) -> str:
    """Cameras count µs. So whole numbers are µs, and numbers that need six decimals are seconds.

    Raises if the events speak against that. ``name`` is that of the column t.
    """
    t = columns["t"]
    first, last = float(t.min()), float(t.max())
    is_slow = len(t) >= 1000 and len(t) < 100 * (last - first)  # if these are seconds
    if t.dtype.kind == "f" and (t != t.round()).any():
        if _needs_six_decimals(t) and not is_slow:
            return "s"
        doubt = "its decimals do not show seconds"
    elif last >= SINCE_1970:
        return "ns" if last > 100 * SINCE_1970 else "us"
    elif SINCE_1970 / 1000 <= first < SINCE_1970 / 250:
        doubt = "these may be ms since 1970"
    elif _is_too_fast(columns, last - first):
        doubt = "in µs the events would come too fast"
    elif len(t) >= _FEW and _is_in_thousands(t):
        doubt = "all are whole thousands, as ns would be"
    # An array called t is in Tonic's convention, however slow.
    elif 1000 <= len(t) < (last - first) / 1e4 and (
        name != "t" or path.suffix.lower() in TEXT_SUFFIXES
    ):
        doubt = "in µs there would be under 100 events a second"
    else:
        return "us"
    raise ambiguous_unit(path, f"t runs from {t.min()} to {t.max()}, and {doubt}")


def ambiguous_unit(path: Path, doubt: str) -> InputError:
    """The error for a table whose time unit the user must give."""
    return InputError(
        f"the time unit of {path} is ambiguous ({doubt}); name the column t_s, t_ms or t_us, "
        "or pass --time-unit s, ms, us or ns (in Python, time_unit='ms')"
    )


def in_microseconds(t: np.ndarray, unit: str, path: Path) -> np.ndarray:
    """Times in ``unit`` as whole µs."""
    if unit in ("us", "ns"):
        if t.dtype.kind != "f":
            return t if unit == "us" else t // np.uint16(1000)
        if 0 < t.max(initial=0) < 1000 and _has_decimals_beyond(t, 2, t):
            raise InputError(
                f"in {path}, t is in {unit} but has three decimals and stays under 1000; "
                "save it without thousands separators, or pass its true --time-unit"
            )
    return np.rint(t.astype(np.float64) * MICROSECONDS[unit])


def _needs_six_decimals(t: np.ndarray) -> bool:
    """More than three and at most six, apart from those that rounding to a float made up."""
    single = t.astype(np.float32)
    was_single = np.abs(single - t).max() < 6e-7  # then 1234.567 prints as 1234.567017
    return _has_decimals_beyond(t, 3, single if was_single else t) and not (
        _has_decimals_beyond(t, 6, t)
    )


def _has_decimals_beyond(t: np.ndarray, places: int, as_stored: np.ndarray) -> bool:
    scaled = t.astype(np.float64) * 10**places
    slack = 0.02 + float(np.spacing(np.abs(as_stored).max())) * 10**places
    return bool(np.abs(scaled - np.rint(scaled)).max() > slack)


def _is_in_thousands(t: np.ndarray) -> bool:
    """Even steps, as in a made-up table, do not count."""
    thousand = np.uint16(1000)
    return not ((t[:_FEW] % thousand).any() or (t % thousand).any()) and np.ptp(np.diff(t)) > 0


def _is_too_fast(columns: Mapping[str, np.ndarray], span: float) -> bool:
    """Whether events crowd into the same µs, without showing the pause that a real pixel needs.

    Real recordings in ms have 0.7 or more events a tick. In µs, so do only the busiest, in which
    about 0.1% of a pixel's pauses are under 10 µs.
    """
    count, start = len(columns["t"]), columns["t"][:4096]
    if count < max(_FEW, 0.6 * span) or len(np.unique(start)) == len(start):
        return False
    if count < 5000 or span < 100:
        return True
    # Some 20,000 events of every so many rows of pixels are enough.
    every = 2 ** (count // 40_000).bit_length()
    rows = np.flatnonzero(columns["y"].astype(np.int16) & (every - 1) == 0)
    x, y, t = (columns[field][rows].astype(np.int64) for field in "xyt")
    # A pixel's times lie together, and far from the next pixel's.
    pauses = np.diff(np.sort(((y << 12 | x) << 32) + t - t[:1]))
    pauses = pauses[(pauses > 0) & (pauses <= int(span))]  # duplicates say nothing
    is_quiet_scene = (
        span < 80_000 and count < 15 * span
    )  # in ms, such pixels seldom fire again at once
    return bool((pauses < (100 if is_quiet_scene else 10)).sum() > 0.01 * len(pauses))
