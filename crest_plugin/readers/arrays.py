"""Tables of events among the arrays of NumPy's and HDF5's files."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname, join
from tokenize import TokenError
from traceback import extract_tb
from typing import Any
from zipfile import BadZipFile

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.columns import Block, events_of, named_columns
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import CHUNK, Assumption, Recording, cut_short, damaged
from crest_plugin.readers.units import stated_unit

EVUAV_COLUMNS = frozenset({"x", "y", "t", "p", "label", "name"})
_WIDEST = 16  # columns of an array that may be a table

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
        raise damaged(path, f"NumPy: {str(error).partition('. ')[0]}") from error
    yield {name: array for name, array in arrays.items() if hasattr(array, "dtype")}


@contextmanager
def hdf5_file(path: Path) -> Iterator[Any]:
    """The open file, with the compression filters that event data sets use."""
    import h5py
    import hdf5plugin  # noqa: F401

    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError, RuntimeError, UnicodeDecodeError) as error:
        is_ours = "h5py" not in extract_tb(error.__traceback__)[-1].filename
        if is_ours or isinstance(error, PermissionError | FileNotFoundError | BlockingIOError):
            raise
        if "truncated file" in str(error):
            raise cut_short(path, "it is shorter than its header says") from error
        raise damaged(path, error) from error


@contextmanager
def hdf5_arrays(path: Path) -> Iterator[Arrays]:
    """All the file's data sets."""
    with hdf5_file(path) as file:
        members: dict[str, Any] = {}
        file.visititems(members.__setitem__)
        yield {name: member for name, member in members.items() if hasattr(member, "shape")}


def open_arrays(
    opened: Callable[[Path], AbstractContextManager[Arrays]], path: Path, hints: Hints
) -> Recording:
    """The one table of events in a file that ``opened`` opens."""
    assumption = Assumption()

    def chunks() -> Iterator[np.ndarray]:
        with opened(path) as arrays:
            place, table = _the_table(arrays, path, hints)
            if isinstance(table, dict):  # named arrays are in no order
                own = Hints(time_unit=hints.time_unit or _unit_of(table, arrays))
                names, blocks = list(table), _blocks_of_group(table, _offset(arrays, place), path)
            else:
                names = list(table.dtype.names or [""] * table.shape[1])
                is_evuav = set(names) >= EVUAV_COLUMNS
                own = replace(hints, time_unit=hints.time_unit or ("ms" if is_evuav else None))
                blocks = (_split(table[i : i + CHUNK]) for i in range(0, table.shape[0], CHUNK))
            yield from events_of(names, blocks, path, own, assumption)

    def other_columns(wanted: Collection[str]) -> dict[str, np.ndarray]:
        with opened(path) as arrays:
            place, table = _the_table(arrays, path, hints)
            groups = [dirname(place), place]  # the nearest comes last, and counts
            beside = [name for group in groups for name in arrays if dirname(name) == group]
            found = {basename(name).lower(): arrays[name] for name in beside if arrays[name].shape}
            if not isinstance(table, dict) and table.dtype.names:
                rows = table[:]
                found |= {name.lower(): rows[name] for name in table.dtype.names}
            return {name: np.array(found[name][:]) for name in wanted if name in found}

    return Recording(path, chunks, assumption=assumption, other_columns=other_columns)


def _the_table(arrays: Arrays, path: Path, hints: Hints) -> tuple[str, Any]:
    wanted = (hints.group or "").strip("/")
    arrays = {
        name: array
        for name, array in arrays.items()
        if f"{name}/".startswith(f"{wanted}/") or not wanted
    }
    widths = {name: _width(array) for name, array in arrays.items()}
    tables = (
        _named_tables(arrays)
        or {name: arrays[name] for name in arrays if widths[name] == (len(hints.order) or 4)}
        or {name: arrays[name] for name in arrays if 4 <= widths[name] <= _WIDEST}
    )
    if len(tables) != 1:
        names = ", ".join(repr(name) for name in list(tables)[:4])
        none = f"it has none in {wanted!r}" if wanted else "it has none; save one row an event"
        fix = f"it has {names}; pass --group (in Python, group=)" if tables else none
        raise InputError(f"{path} must hold one table with columns x, y, t and p, but {fix}")
    return tables.popitem()


def _named_tables(arrays: Arrays) -> dict[str, Any]:
    """Structured arrays, and groups of columns as dicts in the order x, y, t, p."""
    tables: dict[str, Any] = {
        name: array
        for name, array in arrays.items()
        if _width(array) and named_columns(array.dtype.names or ())
    }
    groups: dict[str, list[str]] = {}
    for name in arrays:
        groups.setdefault(dirname(name), []).append(basename(name))
    for group, members in groups.items():
        if places := named_columns(members):
            tables[group] = {members[i]: arrays[join(group, members[i])] for i in places.values()}
    return tables


def _width(array: Any) -> int:
    """The number of columns, which is 0 for an array that is no table."""
    shape: tuple[int, ...] = array.shape or ()
    if array.dtype.names:
        return len(array.dtype.names) if len(shape) == 1 else 0
    return shape[1] if len(shape) == 2 and array.dtype.kind in "iuf" else 0


def _unit_of(group: dict[str, Any], arrays: Arrays) -> str | None:
    """The unit in an attribute of t, or that of DSEC's layout."""
    _, _, t, _ = group.values()
    attributes = dict(getattr(t, "attrs", {}))
    unit = np.ravel(attributes.get("units", attributes.get("unit", ""))).astype(str)
    return stated_unit("".join(unit).lower()) or ("us" if "ms_to_idx" in arrays else None)


def _offset(arrays: Arrays, group: str) -> np.ndarray | None:
    """DSEC's ``t_offset``, which lies in the group of columns or beside it."""
    names = (join(group, "t_offset"), join(dirname(group), "t_offset"))
    return next((np.ravel(arrays[name][()]) for name in names if name in arrays), None)


def _blocks_of_group(
    group: dict[str, Any], offset: np.ndarray | None, path: Path
) -> Iterator[Block]:
    shapes: set[tuple[int, ...]] = {column.shape or () for column in group.values()}
    if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
        raise InputError(f"in {path}, x, y, t and p must be columns of one length")
    if offset is not None and (offset.size != 1 or offset.dtype.kind not in "iuf"):
        raise InputError(f"in {path}, t_offset must be one number")
    for start in range(0, shape[0], CHUNK):
        x, y, t, p = (column[start : start + CHUNK] for column in group.values())
        if offset is not None and t.dtype.kind in "iuf":
            t = t.astype(np.float64 if t.dtype.kind == "f" else np.int64) + offset.item()
        yield x, y, t, p


def _split(rows: np.ndarray) -> Block:
    return [rows[name] for name in rows.dtype.names] if rows.dtype.names else list(rows.T)


class _Remapped:
    """Maps the file anew for each slice, since a lasting map would keep every page it has read."""

    def __init__(self, array: Any) -> None:
        self.path, self.shape, self.dtype = array.filename, array.shape, array.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.asarray(np.load(self.path, mmap_mode="r")[rows])
