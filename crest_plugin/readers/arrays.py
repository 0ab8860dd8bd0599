"""Tables of events among the arrays of NumPy's and HDF5's files."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname, join
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.columns import Block, events_of, named_columns
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import CHUNK, Recording, damaged

EVUAV_COLUMNS = frozenset({"x", "y", "t", "p", "label", "name"})

Arrays = Mapping[str, Any]  # by their path in the file; each can be sliced


@contextmanager
def numpy_arrays(path: Path) -> Iterator[Arrays]:
    """The arrays of an ``.npz`` file, loaded whole, or that of an ``.npy`` file, read by slices."""
    try:
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            arrays: Arrays = {"": _Remapped(content)}
        else:
            with content:  # EV-UAV's other arrays are derived from ev
                arrays = {"ev": content["ev"]} if "evs_norm" in content else dict(content)
    except (ValueError, EOFError, BadZipFile, zlib.error, TokenError, KeyError) as error:
        raise damaged(path, "NumPy cannot read it without running code") from error
    yield {name: array for name, array in arrays.items() if hasattr(array, "dtype")}


@contextmanager
def hdf5_file(path: Path) -> Iterator[Any]:
    """The open file, with the compression filters that event data sets use."""
    import h5py
    import hdf5plugin  # noqa: F401

    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise damaged(path, error) from error


@contextmanager
def hdf5_arrays(path: Path) -> Iterator[Arrays]:
    """All the file's data sets."""
    with hdf5_file(path) as file:
        names: list[str] = []
        file.visit(names.append)
        yield {name: file[name] for name in names if hasattr(file[name], "shape")}


def open_arrays(
    opened: Callable[[Path], AbstractContextManager[Arrays]], path: Path, hints: Hints
) -> Recording:
    """The one table of events in a file that ``opened`` opens."""

    def chunks() -> Iterator[np.ndarray]:
        with opened(path) as arrays:
            blocks, is_evuav = _blocks(arrays, path, hints.group)
            unit = hints.time_unit or ("ms" if is_evuav else None)
            yield from events_of(blocks, path, replace(hints, time_unit=unit))

    return Recording(path, chunks)


def _blocks(arrays: Arrays, path: Path, group: str | None) -> tuple[Iterator[Block], bool]:
    wanted = (group or "").strip("/")
    tables = {
        name: table
        for name, table in _tables(arrays).items()
        if f"{name}/".startswith(f"{wanted}/") or not wanted
    }
    if len(tables) != 1:
        names = ", ".join(repr(name) for name in list(tables)[:4])
        fix = f"it has {names}; pass --group (in Python, group=)" if tables else "it has none"
        raise InputError(f"{path} must hold one table with columns x, y, t and p, but {fix}")
    (table,) = tables.values()
    if isinstance(table, dict):
        shapes = {column.shape for column in table.values()}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
            raise InputError(f"in {path}, x, y, t and p must be columns of one length")
        slices = (slice(start, start + CHUNK) for start in range(0, shape[0], CHUNK))
        return ({name: table[name][rows] for name in table} for rows in slices), False
    blocks = (_split(table[start : start + CHUNK]) for start in range(0, table.shape[0], CHUNK))
    return blocks, set(table.dtype.names or ()) >= EVUAV_COLUMNS


def _tables(arrays: Arrays) -> dict[str, Any]:
    """Structured arrays and groups of columns by name; failing those, arrays of four columns."""
    tables: dict[str, Any] = {
        name: array
        for name, array in arrays.items()
        if len(array.shape or ()) == 1 and named_columns(array.dtype.names or ())
    }
    groups: dict[str, list[str]] = {}
    for name in arrays:
        groups.setdefault(dirname(name), []).append(basename(name))
    for group, members in groups.items():
        if names := named_columns(members):
            tables[group] = {name: arrays[join(group, name)] for name in names.values()}
    return tables or {
        name: array
        for name, array in arrays.items()
        if (array.shape or ())[1:] == (4,) and array.dtype.kind in "iuf"
    }


def _split(rows: np.ndarray) -> Block:
    if rows.dtype.names:
        return {name: rows[name] for name in rows.dtype.names}
    return {str(index): column for index, column in enumerate(rows.T)}


class _Remapped:
    """Maps the file anew for each slice, since a lasting map would keep every page it has read."""

    def __init__(self, array: Any) -> None:
        self.path, self.shape, self.dtype = array.filename, array.shape, array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r")[rows])
