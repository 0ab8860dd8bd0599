"""One recording from a file, whatever its format."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from crest_plugin.readers.dat import read_dat
from crest_plugin.readers.dtype import EVENT_DTYPE

_LARGEST_RAW_SENSOR = (2048, 2048)  # coordinates have 11 bits; headers often give no size
_ATIS_RECORD_SIZE = 5


def read_events(path: str | PathLike[str]) -> np.ndarray:
    """A recording as a structured array with fields x, y, t (int64 µs) and p (0 or 1).

    The ending decides the format: Prophesee's ``.dat`` and ``.raw``, ``.aedat4``, Event Stream's
    ``.es``, ATIS ``.bin`` as in N-MNIST, or ``.npy`` and ``.npz`` with those four fields.
    """
    path = Path(path).expanduser()
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise ValueError(f"{path} ends in none of {', '.join(SUFFIXES)}, so its format is unknown")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty; copy it again")
    return reader(path)


def _read_with_faery(file_type: Any, path: Path) -> np.ndarray:
    import faery

    try:
        stream = faery.events_stream_from_file(
            path, dimensions_fallback=_LARGEST_RAW_SENSOR, file_type=file_type
        )
        columns = stream.to_array()
    except Exception as error:  # faery raises the base class itself
        raise _damaged(path, error) from error
    return _events(columns, path)


def _read_atis(path: Path) -> np.ndarray:
    from tonic.io import read_mnist_file

    if path.stat().st_size % _ATIS_RECORD_SIZE:
        raise _damaged(path, "ATIS events have five bytes each")
    return read_mnist_file(str(path), EVENT_DTYPE)


def _read_numpy(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            content = np.load(file)
            arrays = {"": content} if isinstance(content, np.ndarray) else dict(content)
    except (ValueError, EOFError, BadZipFile) as error:
        raise _damaged(path, "NumPy cannot read it without running code") from error
    fields = set(EVENT_DTYPE.names or ())
    tables: list[Any] = [a for a in arrays.values() if fields <= set(a.dtype.names or ())]
    tables += [arrays] if fields <= arrays.keys() else []
    if len(tables) != 1:
        raise ValueError(f"{path} must hold one table whose columns are named x, y, t and p")
    return _events(tables[0], path)


def _events(columns: Any, path: Path) -> np.ndarray:
    """The named columns as our own type, which must hold them exactly."""
    if len({np.shape(columns[name]) for name in "xytp"}) > 1 or np.ndim(columns["t"]) != 1:
        raise ValueError(f"in {path}, x, y, t and p must be columns of one length")
    events = np.empty(len(columns["t"]), EVENT_DTYPE)
    for name, unit in {"x": "pixels", "y": "pixels", "t": "microseconds"}.items():
        with np.errstate(invalid="ignore"):
            events[name] = columns[name]
        if not np.array_equal(events[name], columns[name]):
            raise ValueError(f"in {path}, {name} must be whole {unit} that fit {EVENT_DTYPE[name]}")
    events["p"] = columns["p"] > 0
    return events


def _damaged(path: Path, cause: object) -> ValueError:
    return ValueError(f"{path} is cut short or is no {path.suffix} file ({cause}); copy it again")


_READERS: dict[str, Callable[[Path], np.ndarray]] = {
    ".dat": read_dat,
    ".raw": partial(_read_with_faery, "evt"),
    ".aedat4": partial(_read_with_faery, "aedat"),
    ".es": partial(_read_with_faery, "es"),
    ".bin": _read_atis,
    ".npy": _read_numpy,
    ".npz": _read_numpy,
}
SUFFIXES = tuple(_READERS)
