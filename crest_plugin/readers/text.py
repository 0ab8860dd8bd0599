"""Events as a table of text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.columns import Block, events_of, named_columns
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Recording

_PREAMBLE, _LONGEST_LINE = 200, 2**12  # lines before the first event, and characters in each
_BLOCK = 2**24  # characters parsed at a time
_COMMENTS = "#%"
_SPREADSHEET_ERROR = re.compile(r"#(value!|ref!|div/0!|name\?|num!|null!|n/a|#+(?= +-?\d))")
_WORDS = {"true": "1", "false": "0", "off": "0", "on": "1"}


@dataclass(frozen=True)
class _Dialect:
    skipped: int  # lines before the first event
    has_decimal_comma: bool
    names: list[str]
    sensor_size: tuple[int, int] | None


def open_text(path: Path, hints: Hints) -> Recording:
    """The file as a recording."""
    dialect = _dialect(path)
    if not dialect:
        raise InputError(
            f"{path} has no events: it needs UTF-8 text with a line of four or more numbers for "
            "each, and no column of words"
        )
    blocks = lambda: events_of(_blocks(path, dialect), path, hints, is_text=True)  # noqa: E731
    return Recording(path, blocks, dialect.sensor_size)


def is_table(path: Path) -> bool:
    """Whether the file has rows of numbers, unlike a README."""
    return _dialect(path) is not None


def _opened(path: Path) -> TextIO:
    return path.open(encoding="utf-8-sig", errors="replace")


def _dialect(path: Path) -> _Dialect | None:
    with _opened(path) as file:
        lines = list(islice(iter(lambda: file.readline(_LONGEST_LINE), ""), _PREAMBLE))
    for skipped, line in enumerate(lines):
        cells = re.split(r"[;\s|]+", line.strip().strip(";"))
        has_decimal_comma = len(cells) >= 4 and not any(cell.endswith(",") for cell in cells)
        count = len(_numbers(line, has_decimal_comma) or ())
        if count >= 4:
            # A damaged first event is no title, so reading starts with it and names it.
            while skipped and _is_mostly_numbers(lines[skipped - 1], has_decimal_comma):
                skipped -= 1
            above = [line for line in lines[:skipped] if line.strip(" ,;\t\n")]
            size = _numbers(above[0], False) if above else None  # as E2VID's files start
            sensor_size = (int(size[0]), int(size[1])) if size and _is_size(size) else None
            return _Dialect(skipped, has_decimal_comma, _names(above, count), sensor_size)
    return None


def _is_mostly_numbers(line: str, has_decimal_comma: bool) -> bool:
    cells = _plain(line, has_decimal_comma).partition("#")[0].split()
    return sum(_numbers(cell, False) is not None for cell in cells) > max(2, len(cells) / 2)


def _is_size(numbers: list[float]) -> bool:
    return len(numbers) == 2 and all(n.is_integer() and n > 0 for n in numbers)


def _names(above: list[str], count: int) -> list[str]:
    """The nearest header that has a name for each column, or else their positions."""
    unknown = [str(position) for position in range(count)]
    for line in reversed(above):
        line = re.sub(r" +(?=[(\[])", "", line.lstrip(_COMMENTS + " ").rstrip(",;\t\n "))
        names = re.split(r"[,;\t|]" if re.search(r"[,;\t|]", line) else " +", line)
        # An index column has no name, and an empty column has no numbers either.
        for option in (names, [name for name in names if name.strip('" ')]):
            if len(set(option)) == len(option) == count and named_columns(option):
                return option
        if {"x", "y"} <= {name.strip("\"' ").lower() for name in names}:
            unknown = [f"?{position}" for position in range(count)]  # it may contradict a guess
    return unknown


def _plain(text: str, has_decimal_comma: bool) -> str:
    """The text with spaces between its numbers, and nothing else."""
    text = text.lower().translate(str.maketrans(",;|\"'%", (". "[not has_decimal_comma]) + "    #"))
    for word, number in _WORDS.items():
        text = text.replace(word, number)
    return _SPREADSHEET_ERROR.sub("?", text).replace("−", "-")  # they are no comments


def _numbers(line: str, has_decimal_comma: bool) -> list[float] | None:
    try:
        return [float(cell) for cell in _plain(line, has_decimal_comma).partition("#")[0].split()]
    except ValueError:
        return None


def _blocks(path: Path, dialect: _Dialect) -> Iterator[Block]:
    with _opened(path) as file:
        read = sum(
            1 for _ in islice(iter(lambda: file.readline(_LONGEST_LINE), ""), dialect.skipped)
        )
        while text := file.read(_BLOCK) + file.readline(_LONGEST_LINE):
            lines = _plain(text, dialect.has_decimal_comma).split("\n")
            try:
                # The first row sets the number of columns, and spares a warning if it is alone.
                rows = np.loadtxt(["0 " * len(dialect.names), *lines], ndmin=2)[1:]
            except ValueError as error:
                raise _bad_line(path, text, read, dialect) from error
            read += len(lines) - 1
            yield dict(zip(dialect.names, rows.T, strict=True))


def _bad_line(path: Path, text: str, before: int, dialect: _Dialect) -> InputError:
    count = len(dialect.names)
    for number, line in enumerate(text.split("\n"), start=before + 1):
        numbers = _numbers(line, dialect.has_decimal_comma)
        if numbers is None or len(numbers) not in (0, count):
            return InputError(
                f"line {number} of {path} is not {count} numbers like the first event's: "
                f"{line[:60]!r}; mend or delete it"
            )
    return InputError(f"{path} holds something that is no plain number; save it again as CSV")
