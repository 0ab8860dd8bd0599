"""Prophesee's DAT files.

Decoded here because expelliarmus cannot seek, and returns a truncated file's events without
complaint, while faery refuses those of N-CARS.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, cut_short, damaged
from crest_plugin.readers.records import (
    count_records,
    header_fields,
    read_header,
    size_in,
    unwrapped,
    without_strays,
)

_RECORD_SIZE = 8
_PIXEL_TYPES = (0, 12)
_OTHER_TYPES = {14: "triggers", 40: "optical flow"}
_FIRST_LAYOUT, _SECOND_LAYOUT = (9, 8), (14, 14)  # the bits of x and of y; p is the next
_WIDEST_SENSOR = 2048


class DatFile:
    """A file whose slices are its events. It is open only while one is read."""

    def __init__(self, path: Path) -> None:
        header, self._start = read_header(path, b"% ")
        if header:
            _check_type(path, self._start)
            self._start += 2
        elif not (size := path.stat().st_size) or size % _RECORD_SIZE:
            raise damaged(path, "it has neither a header nor whole records")
        self.path, self._count = path, count_records(path, self._start, _RECORD_SIZE)
        self.sensor_size = size_in(header)
        self._layout = self._layout_of(header)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice) -> np.ndarray:
        records = self._records(rows)
        addresses, (x_bits, y_bits) = records[:, 1].copy(), self._layout
        events = np.empty(len(records), EVENT_DTYPE)
        events["t"] = records[:, 0]
        events["x"] = addresses.astype(np.int16) & 2**x_bits - 1
        addresses >>= x_bits
        events["y"] = addresses.astype(np.int16) & 2**y_bits - 1
        addresses >>= y_bits
        events["p"] = addresses.astype(np.int8) & 1
        return events

    def times(self, rows: slice) -> np.ndarray:
        """The times of ``rows``, in µs."""
        return self._records(rows)[:, 0]

    def _records(self, rows: slice) -> np.ndarray:
        """``[N, 2]`` as time and address."""
        start, stop, _ = rows.indices(self._count)
        with self.path.open("rb") as file:
            file.seek(self._start + start * _RECORD_SIZE)
            content = file.read(max(0, stop - start) * _RECORD_SIZE)
        return np.frombuffer(content, "<u4").reshape(-1, 2)

    def _layout_of(self, header: str) -> tuple[int, int]:
        if version := header_fields(header).get("version"):
            return _FIRST_LAYOUT if version.split(".")[0] in ("0", "1") else _SECOND_LAYOUT
        # Prophesee's own tools disagree on a file without a version, so the addresses decide.
        addresses = self._records(slice(4096))[:, 1]
        bits = int(addresses.max(initial=0)).bit_length()
        width = (addresses % 2 ** _SECOND_LAYOUT[0]).max(initial=0)
        if width >= _WIDEST_SENSOR and bits <= sum(_FIRST_LAYOUT) + 1:
            return _FIRST_LAYOUT
        if header or (width < _WIDEST_SENSOR and bits <= sum(_SECOND_LAYOUT) + 1):
            return _SECOND_LAYOUT
        raise damaged(self.path, "it has no header, and its records are no events")


def _check_type(path: Path, start: int) -> None:
    """Refuses a file by the two bytes after its header: the type of its records, and their size."""
    with path.open("rb") as file:
        file.seek(start)
        content = file.read(2)
    if len(content) < 2:
        raise cut_short(path, "it ends with its header")
    kind, size = content
    if kind in _OTHER_TYPES or (kind not in _PIXEL_TYPES and size == _RECORD_SIZE):
        raise InputError(
            f"{path} holds {_OTHER_TYPES.get(kind, 'other records')} (DAT type {kind}), not "
            "pixels' events; give the recording's _td.dat or _cd.dat file"
        )
    if size != _RECORD_SIZE:
        raise damaged(path, "no events follow its header")


def open_dat(path: Path) -> Recording:
    """The file as a recording."""
    file = DatFile(path)

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(file), CHUNK):
            yield without_strays(file[start : start + CHUNK], file.sensor_size)

    return Recording(path, lambda: unwrapped(chunks()), file.sensor_size)
