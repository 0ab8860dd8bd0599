"""Writing rows as they come, to NumPy, CSV or JSON."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.files import atomic_path, growing_array
from crest_plugin.text_table import in_spreadsheet

TABLES = (".npy", ".csv", ".json")
_ROWS_AT_ONCE = 2**16

Writer = Callable[[np.ndarray], object]


@contextmanager
def row_file(path: Path, dtype: np.dtype, classes: Sequence[str]) -> Iterator[Writer]:
    """A function that appends rows. In text, a ``class_id`` gets its ``class`` beside it."""
    suffix, names = path.suffix.lower(), list(dtype.names or ())
    if "class_id" in names:
        names.append("class")
    with atomic_path(path) as draft:
        if suffix == ".npy":
            with draft.open("wb") as file, growing_array(file, dtype) as append:
                yield append
        else:
            with draft.open("w", encoding="utf-8", newline="") as text:
                as_text = _as_csv if suffix == ".csv" else _as_json
                yield from as_text(text, names, classes)


def _as_csv(file: Any, names: list[str], classes: Sequence[str]) -> Iterator[Writer]:
    texts = list(map(in_spreadsheet, classes))
    writer = csv.writer(file)
    writer.writerow(names)
    yield lambda rows: writer.writerows(_plain(rows, texts))


def _as_json(file: Any, names: list[str], classes: Sequence[str]) -> Iterator[Writer]:
    separator = ""

    def write(rows: np.ndarray) -> None:
        nonlocal separator
        for row in _plain(rows, classes):
            file.write(f"{separator}\n{json.dumps(dict(zip(names, row, strict=True)))}")
            separator = ","

    file.write("[")
    yield write
    file.write("\n]\n")


def _plain(rows: np.ndarray, classes: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    names = rows.dtype.names or ()
    for part in np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE)):
        columns = [_as_list(part[name]) for name in names]
        if "class_id" in names:
            columns.append([classes[number] for number in part["class_id"].tolist()])
        yield from zip(*columns, strict=True)


def _as_list(column: np.ndarray) -> list[Any]:
    return (column.astype(float).round(6) if column.dtype.kind == "f" else column).tolist()
