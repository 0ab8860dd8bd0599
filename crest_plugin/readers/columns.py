"""Tables of events: which column is which, by what the user or the header says, or by values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import as_events
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import USUAL_SENSORS, Assumption
from crest_plugin.readers.units import ANY_UNIT, assumed_unit, in_microseconds, stated_unit

Block = Sequence[np.ndarray]  # some rows, by column

_FILLERS = r"(pixels?|px|pos(ition)?|coord(inate)?s?|addr(ess)?|\bevents?|\bin|\bfloat)\b"
_NAMES = {
    "x": "xs?|col(umn)?",
    "y": "ys?|row",
    "t": f"(ts?|times?|time ?stamps?)( ?({ANY_UNIT}))?|(?!s$)({ANY_UNIT})",
    "p": r"(ps?|pol|polarit(y|ies)|on|sign)( (\d|on|off)\b.*)?",
}


def events_of(
    names: Sequence[str], blocks: Iterable[Block], path: Path, hints: Hints, assumption: Assumption
) -> Iterator[np.ndarray]:
    """Each block as events. An unnamed column's name is "". The first block settles any doubt."""
    places, unit = stated_places(names, path, hints), hints.time_unit
    for block in blocks:
        places = places or _told_apart(block, path)
        columns = {field: block[place] for field, place in places.items()}
        for field, column in columns.items():
            kind = column.dtype.kind
            if kind not in "iufb" or (kind == "f" and not np.isfinite(column).all()):
                raise InputError(
                    f"in {path}, {field} holds NaN or something else that is no number; "
                    "drop those events"
                )
        if not _is_polarity(columns["p"]):
            raise InputError(f"in {path}, p must be 0 and 1, or -1 and 1; check the column order")
        name = names[places["t"]]
        unit = unit or stated_unit(_words(name))
        if not unit:
            unit = assumption.unit = assumed_unit(columns, name, path)
        yield as_events(columns | {"t": in_microseconds(columns["t"], unit, path)}, path)


def stated_places(names: Sequence[str], path: Path, hints: Hints) -> dict[str, int] | None:
    """Where x, y, t and p are. None for four unnamed columns, whose values may tell."""
    if hints.order and len(hints.order) != len(names):
        raise InputError(f"{path} has {len(names)} columns, but columns is {hints.columns!r}")
    places = named_columns(hints.order or names)
    if not places and (any(names) or len(names) != 4):
        raise _ambiguous(path)
    return places


def named_columns(names: Iterable[str]) -> dict[str, int] | None:
    """The place of each of x, y, t and p, if exactly one column is named for each."""
    fields = [field_of(name) for name in names]
    if any(fields.count(field) != 1 for field in _NAMES):
        return None
    return {field: fields.index(field) for field in _NAMES}


@lru_cache
def field_of(name: str) -> str | None:
    """Which of x, y, t and p a column's name means."""
    return next((field for field in _NAMES if re.fullmatch(_NAMES[field], _words(name))), None)


def _words(name: str) -> str:
    """The words that carry meaning: "t ms" of "T (in ms)", and "x" of "pixelX"."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|_", " ", name).lower()
    name = name.replace("\ufffd", "µ")  # which is what remains of it outside UTF-8
    return " ".join(re.findall(r"\w+", re.sub(_FILLERS, "", name)))


def _is_polarity(column: np.ndarray) -> bool:
    column = np.ascontiguousarray(column)
    return bool(((column == 1) | (column == 0) | (column == -1)).all())


def _told_apart(block: Block, path: Path) -> dict[str, int]:
    """By their values. Of the two coordinates, x is the first."""
    polarities = [place for place in range(4) if _is_polarity(block[place])]
    others = [place for place in range(4) if place not in polarities]
    times = [i for i in others if block[i].max() >= 2**15 or (block[i] != block[i].round()).any()]
    times = times or [i for i in others if (block[i][1:] >= block[i][:-1]).all()]
    if len(polarities) != 1 or len(times) != 1:
        raise _ambiguous(path)
    x, y = (place for place in others if place not in times)
    right, bottom = block[x].max(), block[y].max()
    if any(right < height and bottom == width - 1 >= height for width, height in USUAL_SENSORS):
        raise _ambiguous(path)  # a known sensor on its side
    return {"x": x, "y": y, "t": times[0], "p": polarities[0]}


def _ambiguous(path: Path) -> InputError:
    return InputError(
        f"the column order of {path} is ambiguous; give it a header such as t,x,y,p, or pass "
        "--columns txyp, with _ for any other column (in Python, columns='txyp')"
    )
