"""Prophesee's DAT files.

Decoded here because expelliarmus cannot seek, and returns a truncated file's events without
complaint, while faery refuses those of N-CARS.
"""

import re
from pathlib import Path

import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, damaged
from crest_plugin.readers.records import count_records, read_header, unwrapped

_RECORD_SIZE = 8


class DatFile:
    """A file whose slices are its events. It is open only while one is read."""

    def __init__(self, path: Path) -> None:
        header, self._start = read_header(path, b"% ")
        if header:
            self._start += 2  # the event type, and the record size
            with path.open("rb") as file:
                file.seek(self._start - 1)
                if file.read(1) != bytes([_RECORD_SIZE]):
                    raise damaged(path, "no events follow its header")
        self.path, self._count = path, count_records(path, self._start, _RECORD_SIZE)
        if not (header or self._count):
            raise damaged(path, "it is empty")
        sides = [re.search(rf"(?im)^% {side} (\d{{1,9}})", header) for side in ("width", "height")]
        self.sensor_size = (int(sides[0][1]), int(sides[1][1])) if sides[0] and sides[1] else None

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self._count)
        with self.path.open("rb") as file:
            file.seek(self._start + start * _RECORD_SIZE)
            content = file.read(max(0, stop - start) * _RECORD_SIZE)
        times, addresses = np.frombuffer(content, "<u4").reshape(-1, 2).T
        events = np.empty(len(times), EVENT_DTYPE)
        events["t"] = times
        events["x"] = addresses & 0x3FFF
        events["y"] = (addresses >> 14) & 0x3FFF
        events["p"] = (addresses >> 28) & 1
        return events

    def times(self, rows: slice) -> np.ndarray:
        """The times of ``rows``, in µs."""
        return self[rows]["t"]


def open_dat(path: Path) -> Recording:
    """The file as a recording."""
    file = DatFile(path)
    starts = range(0, len(file), CHUNK)
    return Recording(path, lambda: unwrapped(file[i : i + CHUNK] for i in starts), file.sensor_size)
