"""Metavision's HDF5 event files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.readers.arrays import hdf5_file
from crest_plugin.readers.dtype import as_events
from crest_plugin.readers.recording import CHUNK, Recording, damaged
from crest_plugin.readers.records import in_chunks, size_in, without_strays

_TABLE = "CD/events"
_ECF_FILTER = 0x8ECF


def is_metavision_hdf5(path: Path) -> bool:
    """Whether this HDF5 file has Metavision's table of events."""
    with hdf5_file(path) as file:
        table = file.get(_TABLE)
        return getattr(table, "ndim", 0) == 1 and table.dtype.names == tuple("xypt")


def open_metavision_hdf5(path: Path) -> Recording:
    """The file as a recording, without its triggers."""
    with hdf5_file(path) as file:
        geometry = np.asarray(file.attrs.get("geometry", ""), str)  # text or bytes
    size = size_in(f"geometry {geometry}")

    def chunks() -> Iterator[np.ndarray]:
        with hdf5_file(path) as file:
            for events in _events(file[_TABLE], path):
                yield without_strays(events, size)

    return Recording(path, chunks, size)


def _events(table: Any, path: Path) -> Iterator[np.ndarray]:
    properties = table.id.get_create_plist()
    if properties.get_nfilters() and properties.get_filter(0)[0] == _ECF_FILTER:
        return in_chunks(_decompressed(table, path))
    return (as_events(table[row : row + CHUNK], path) for row in range(0, len(table), CHUNK))


def _decompressed(table: Any, path: Path) -> Iterator[np.ndarray]:
    from crest_plugin.readers.ecf import decode_ecf

    for row in range(0, len(table), table.chunks[0]):
        count = min(table.chunks[0], len(table) - row)
        is_plain, content = table.id.read_direct_chunk((row,))  # the filter is optional
        if is_plain:
            yield as_events(table[row : row + count], path)
        elif (events := decode_ecf(content)) is not None and len(events) >= count:
            yield events[:count]
        else:
            raise damaged(path, f"its events from number {row} cannot be decompressed")
