"""Events as a table of text."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.columns import events_of, stated_places
from crest_plugin.readers.header import BLANK, names_in, size_in, unit_in
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Assumption, Recording

_PREAMBLE, _LONGEST_LINE = 200, 2**12  # lines before the first event, and characters in each
_BLOCK = 2**24  # characters parsed at a time
_DELIMITERS = (";", "|", ",", None, "\t")  # None is any white space
_NUMBER = re.compile(r"(?a)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)")
_SPREADSHEET_ERROR = re.compile(r"#(\S+[!?]|n/a|#+)(?=[\s,;|]+-?\d)")  # it is no comment
_SPELLINGS = {"true": "1", "false": "0", "off": "0", "on": "1", "−": "-", "%": "#"}


def open_text(path: Path, hints: Hints) -> Recording:
    """The file as a recording."""
    lines = _first_lines(path)
    if "\0" in "".join(lines[:2]):
        raise InputError(f"{path} is UTF-16 or no text at all; save it as CSV in UTF-8")
    rows = (i for i, line in enumerate(lines) if _is_row(line) and (i or not size_in([line])))
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} has no events: it needs a line of four or more numbers for each")
    above, whole = lines[:first], _whole_row(lines[first:])
    if not whole:
        raise _bad_line(path, first + 1, lines[first])
    delimiter, cells = whole
    header = names_in(above, cells)
    kept = [i for i, cell in enumerate(cells) if cell or header[i]]  # spreadsheets add empty ones
    names = [header[i] for i in kept]
    places = stated_places(names, path, hints)
    needed = [kept[place] for place in places.values()] if places else kept
    hints, assumption = replace(hints, time_unit=hints.time_unit or unit_in(above)), Assumption()

    def tables(numeric: Collection[int]) -> Iterator[np.ndarray]:
        dtype = np.dtype([(str(i), "f8" if i in numeric else "U1") for i in range(len(cells))])
        return _parsed(path, len(above), delimiter, dtype)

    def other_columns(wanted: Collection[str]) -> dict[str, np.ndarray]:
        found = {header[i].lower(): i for i in kept if header[i].lower() in wanted}
        rows = np.concatenate(list(tables(found.values())))
        return {name: rows[str(i)] for name, i in found.items()}

    def chunks() -> Iterator[np.ndarray]:
        blocks = ([table[str(i)] for i in kept] for table in tables(needed))
        return events_of(names, blocks, path, hints, assumption)

    return Recording(path, chunks, size_in(above), assumption, other_columns)


def is_table(path: Path) -> bool:
    """Whether the file is or may have been a table, unlike a README: empty and UTF-16 ones are."""
    lines = _first_lines(path)
    return not any(map(str.strip, lines)) or "\0" in "".join(lines) or bool(_whole_row(lines))


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _first_lines(path: Path) -> list[str]:
    with _opened(path) as file:
        return list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _PREAMBLE))


def _plain(text: str, delimiter: str | None) -> str:
    """The text without comments, and with its numbers spelled as NumPy reads them."""
    text = text.lower().replace('"', "").replace("'", "")
    for spelling, plain in _SPELLINGS.items():
        if spelling[0] in text:  # much faster than looking for the word
            text = text.replace(spelling, plain)
    if "#" in text:
        text = re.sub("#.*", "", _SPREADSHEET_ERROR.sub("?", text))
    return text if delimiter == "," else text.replace(",", ".")


def _cells(line: str, delimiter: str | None) -> list[str]:
    return [cell.strip() for cell in _plain(line, delimiter).split(delimiter)]


def _is_row(line: str) -> bool:
    """Whether the line is an event, even a damaged one such as "0,,,1", and so no title."""
    if not re.search(r"\d", line):  # a header may start with "on"
        return False
    for delimiter in _DELIMITERS:
        cells = _cells(line, delimiter)
        numbers = [bool(_NUMBER.fullmatch(cell)) for cell in cells if cell]
        starts_like_one = delimiter and len(cells) >= 4 and any(numbers[:1])
        if starts_like_one or sum(numbers) > max(2, len(numbers) / 2):
            return True
    return False


def _whole_row(lines: list[str]) -> tuple[str | None, list[str]] | None:
    """The delimiter and cells of the first line that has four numbers."""
    for line in lines:
        for delimiter in _DELIMITERS:
            cells = _cells(line, delimiter)
            count = sum(1 for cell in cells if _NUMBER.fullmatch(cell))
            # Words between tabs may hold spaces.
            if count >= 4 and (delimiter or count == len(cells) or "\t" not in line):
                return delimiter, cells
    return None


def _parsed(path: Path, read: int, delimiter: str | None, dtype: np.dtype) -> Iterator[np.ndarray]:
    """The rows after the first ``read`` lines, a block at a time."""
    with _opened(path) as file:
        for _ in range(read):
            file.readline(_LONGEST_LINE)
        while text := file.read(_BLOCK) + file.readline(_LONGEST_LINE):
            lines = _plain(text, delimiter).split("\n")
            filled = [line for line in lines if line.lstrip(BLANK)]
            try:
                tables = [np.loadtxt(filled, dtype, delimiter=delimiter, ndmin=1)] if filled else []
            except ValueError as error:
                for number, line in enumerate(text.split("\n"), start=read + 1):
                    if not _fits(_cells(line, delimiter), dtype):
                        raise _bad_line(path, number, line) from error
                raise InputError(f"{path} holds an odd number ({error}); mend it") from error
            yield from tables
            read += len(lines) - 1


def _fits(cells: list[str], dtype: np.dtype) -> bool:
    needed = (cell for i, cell in enumerate(cells) if dtype[i].kind == "f")
    return not any(cells) or (
        len(cells) == len(dtype.names or ()) and all(map(_NUMBER.fullmatch, needed))
    )


def _bad_line(path: Path, number: int, line: str) -> InputError:
    return InputError(
        f"line {number} of {path} lacks a number or has other columns than the first event: "
        f"{line.rstrip()[:60]!r}; mend or delete it"
    )
