"""Tables of events: which column is which, and what unit time is in. Neither is ever guessed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import as_events
from crest_plugin.readers.hints import MICROSECONDS, Hints
from crest_plugin.readers.recording import USUAL_SENSORS

Block = Mapping[str, np.ndarray]  # some rows, by column; unnamed columns are called 0, 1, ...

_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis(econds?)?",
    "us": "[uµμ]s|[uµμ]secs?|micros(econds?)?",
    "ns": "ns|nsecs?|nanos(econds?)?",
}
_NAMES = {
    "x": "xs?(px|pixels?|pos|coord(inate)?)?|col(umn)?",
    "y": "ys?(px|pixels?|pos|coord(inate)?)?|row",
    "t": f"(ts?|times?|timestamps?)(in)?(?P<unit>{'|'.join(_UNITS.values())})??",
    "p": "ps?|pol|polarit(y|ies)|on",
}
_ENOUGH_TO_DOUBT = 1000  # events, for their rate to say something about the unit
_SLOWEST, _FASTEST_PIXEL = 100, 200  # events a second, as a mean, that a camera's file is held to


def named_columns(names: Iterable[str]) -> dict[str, str] | None:
    """The name of each of x, y, t and p, if each has exactly one."""
    names = list(names)
    found = {field: [name for name in names if _match(field, name)] for field in _NAMES}
    return {f: own[0] for f, own in found.items()} if {*map(len, found.values())} == {1} else None


def events_of(
    blocks: Iterable[Block], path: Path, hints: Hints, is_text: bool = False
) -> Iterator[np.ndarray]:
    """Each block as events. The first decides the columns and the unit."""
    names, unit = None, hints.time_unit
    for block in blocks:
        names = (
            names or _hinted(block, path, hints) or named_columns(block) or _told_apart(block, path)
        )
        columns = {field: block[name] for field, name in names.items()}
        for field, column in columns.items():
            if column.dtype.kind not in "iufb" or not np.isfinite(column).all():
                raise InputError(
                    f"in {path}, {field} holds NaN or something else that is no number; "
                    "drop those events"
                )
        if not np.isin(columns["p"], (-1, 0, 1)).all():
            raise InputError(f"in {path}, p must be 0 and 1, or -1 and 1; check the column order")
        unit = (
            unit
            or _stated_unit(names["t"])
            or _evident_unit(columns, path, is_text or names["t"] != "t")
        )
        yield as_events(columns | {"t": _in_microseconds(columns["t"], unit)}, path)


def _match(field: str, name: str) -> re.Match[str] | None:
    return re.fullmatch(_NAMES[field], re.sub(r"[\W_]", "", name.lower()))


def _hinted(block: Block, path: Path, hints: Hints) -> dict[str, str] | None:
    if hints.order and len(hints.order) != len(block):
        raise InputError(f"{path} has {len(block)} columns, but columns is {hints.columns!r}")
    return {field: name for field, name in zip(hints.order, block, strict=False) if field != "_"}


def _told_apart(block: Block, path: Path) -> dict[str, str]:
    """By their values. Of the two coordinates, x is the first."""
    ambiguous = InputError(
        f"the column order of {path} is ambiguous; add a header such as t,x,y,p, "
        "or pass --columns txyp (in Python, columns='txyp')"
    )
    if len(block) != 4 or not all(name.isdecimal() for name in block):
        raise ambiguous
    polarities = [name for name in block if np.isin(block[name], (-1, 0, 1)).all()]
    others = [name for name in block if name not in polarities]
    times = [name for name in others if (block[name] % 1).any() or block[name].max() >= 2**15]
    times = times or [name for name in others if (block[name][1:] >= block[name][:-1]).all()]
    if len(polarities) != 1 or len(times) != 1:
        raise ambiguous
    x, y = (name for name in others if name not in times)
    if any(
        block[x].max() < height < width == block[y].max() + 1 for width, height in USUAL_SENSORS
    ):
        raise ambiguous  # a known sensor on its side
    return {"x": x, "y": y, "t": times[0], "p": polarities[0]}


def _stated_unit(name: str) -> str | None:
    unit = (match := _match("t", name)) and match["unit"]
    return next((key for key in _UNITS if unit and re.fullmatch(_UNITS[key], unit)), None)


def _evident_unit(columns: Block, path: Path, may_doubt: bool) -> str:
    """Cameras count µs. So whole numbers are µs, and numbers that need six decimals are seconds.

    An array called t is in Tonic's convention. Other whole numbers must also give a likely rate.
    """
    t = columns["t"]
    if not _has_decimals_beyond(t, 0):
        if t.max(initial=0) > 1e17:  # nanoseconds since 1970
            return "ns"
        if not may_doubt or len(t) < _ENOUGH_TO_DOUBT or _is_a_cameras_rate(columns):
            return "us"
    elif _has_decimals_beyond(t, 3) and not _has_decimals_beyond(t, 6):
        return "s"
    raise InputError(
        f"the time unit of {path} is ambiguous (t runs from {t.min()} to {t.max()}); name the "
        "column t_s, t_ms or t_us, or pass --time-unit s, ms, us or ns (in Python, time_unit='s')"
    )


def _has_decimals_beyond(t: np.ndarray, places: int) -> bool:
    if t.dtype.kind != "f" or not places:
        return bool(t.dtype.kind == "f" and (t % 1).any())
    scaled = t.astype(np.float64) * 10**places
    # Times that were once floats are off by a little: 0.003820001.
    slack = 0.02 + np.spacing(np.abs(t)).astype(np.float64) * 10**places
    return bool((np.abs(scaled - np.rint(scaled)) > slack).any())


def _is_a_cameras_rate(columns: Block) -> bool:
    """Whether the rate is likely if t is in µs. In ms it would be too high, and in ns too low."""
    t = columns["t"]
    rate = len(t) / max(float(t.max()) - float(t.min()), 1) * 1e6
    pixels = (float(columns["x"].max()) + 1) * (float(columns["y"].max()) + 1)
    is_whole_thousands = not (t % 1000).any()
    return _SLOWEST <= rate <= max(1e6, _FASTEST_PIXEL * pixels) and not is_whole_thousands


def _in_microseconds(t: np.ndarray, unit: str) -> np.ndarray:
    if t.dtype.kind != "f" and unit in ("us", "ns"):
        return t if unit == "us" else t // 1000
    return np.rint(t.astype(np.float64) * MICROSECONDS[unit])
