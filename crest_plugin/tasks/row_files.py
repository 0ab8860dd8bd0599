"""Writing rows as they come, to NumPy, CSV or JSON."""

import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.files import atomic_path

TABLES = (".npy", ".csv", ".json")
_ROWS_AT_ONCE = 2**16

Writer = Callable[[np.ndarray], object]


@contextmanager
def table(path: Path, dtype: np.dtype, classes: Sequence[str]) -> Iterator[Writer]:
    """A function that appends rows. In text, a ``class_id`` gets its ``class`` beside it."""
    with atomic_path(path) as draft:
        if path.suffix.lower() == ".npy":
            with draft.open("wb") as file:
                yield from _as_numpy(file, dtype)
        else:
            with draft.open("w", encoding="utf-8", newline="") as text:
                names = [*(dtype.names or ()), *["class"] * ("class_id" in (dtype.names or ()))]
                yield from (_as_csv if path.suffix.lower() == ".csv" else _as_json)(
                    text, names, classes
                )


def _as_numpy(file: Any, dtype: np.dtype) -> Iterator[Writer]:
    # NumPy pads its header so that the number of rows can be written in afterwards.
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": (0,)}
    np.lib.format.write_array_header_1_0(file, header)
    start = file.tell()
    yield lambda rows: file.write(rows.astype(dtype, copy=False).tobytes())
    header["shape"] = ((file.tell() - start) // dtype.itemsize,)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header)


def _as_csv(file: Any, names: list[str], classes: Sequence[str]) -> Iterator[Writer]:
    # A spreadsheet would run a name that starts like a formula.
    texts = ["'" * name.lstrip().startswith(tuple("=+-@")) + name for name in classes]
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
        columns = [
            (
                part[name].astype(float).round(6) if part[name].dtype.kind == "f" else part[name]
            ).tolist()
            for name in names
        ]
        if "class_id" in names:
            columns.append([classes[number] for number in part["class_id"].tolist()])
        yield from zip(*columns, strict=True)
