"""What the lines above a text table's first event state: its columns, time unit and sensor."""

import re

from crest_plugin.readers.columns import field_of, named_columns
from crest_plugin.readers.units import ANY_UNIT, stated_unit

BLANK = " \t\n,;|"  # what an empty row is made of
_SIDE = r"([1-9]\d*)(?:\.0*)?"
_SIZE = re.compile(rf"(?i)(?:[\"#% ]*geometry:?)?[\s\"]*{_SIDE}[\s\",;x]+{_SIDE}\W*")
_UNIT = re.compile(rf"\W*(?:(?:t|time|timestamps?|units?|is|are|in)[\W_]+)+({ANY_UNIT})\W*")
_WORD = re.compile(r"[\w/]+(?: *[(\[].*?[)\]]| in \w+)?")  # with its "(ms)" or "in ms"


def size_in(lines: list[str]) -> tuple[int, int] | None:
    """Of "%geometry:1280,720", as Metavision writes, or of "240 180", as E2VID does."""
    size = next(filter(None, map(_SIZE.fullmatch, lines)), None)
    return (int(size[1]), int(size[2])) if size else None


def unit_in(lines: list[str]) -> str | None:
    """Of a line such as "# timestamps are in ms"."""
    unit = next(filter(None, (_UNIT.fullmatch(line.lower()) for line in lines)), None)
    return stated_unit(unit[1]) if unit else None


def names_in(lines: list[str], cells: list[str]) -> list[str]:
    """A name for each of an event's cells: "" without a header, "?" if the header does not fit."""
    filled = [place for place, cell in enumerate(cells) if cell]
    unknown = None  # the nearest header whose names do not tell x, y, t and p
    for line in reversed([line for line in lines if line.strip(BLANK)]):
        words = _WORD.findall(line)
        delimited = re.split(r"[,;\t|](?![^(]*\))", line.strip("#% ").rstrip(BLANK))
        names = [name.strip("\"' ") for name in delimited] if len(delimited) > 1 else words
        fits = filled[-1] < len(names) <= len(cells)
        padded = names + [""] * (len(cells) - len(names))
        if fits and named_columns(names):
            return padded
        # A sentence may list the four: "Format is time (float s), x, y, polarity".
        for four in zip(words, words[1:], words[2:], words[3:], strict=False):
            if len(filled) == 4 and named_columns(four):
                return [four[filled.index(i)] if cell else "" for i, cell in enumerate(cells)]
        fields = set(map(field_of, words)) - {None}
        is_remark = line.lstrip()[0] in "#%" and len(delimited) == 1 and len(fields) < 2
        if fits and not is_remark:
            unknown = unknown or padded
        elif fields >= {"x", "y"}:
            unknown = unknown or ["?" if cell else "" for cell in cells]
    return unknown or [""] * len(cells)
