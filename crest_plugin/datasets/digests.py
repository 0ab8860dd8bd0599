"""Short digests of recordings, which tell whether two splits share any."""

import hashlib
import os
from collections.abc import Callable, Iterable

import numpy as np

from crest_plugin.files import DIGEST_LENGTH

_PIECES, _PIECE = 16, 2**11  # how many places of a large file are read, and the bytes at each
_LONGEST_HEADER = 2**20  # bytes
_ENOUGH_WITH_EVENTS = 32


def digests_of_files(files: dict[int, str], events_of: Callable[[int], np.ndarray]) -> list[str]:
    """A digest for each of the numbered files that has events, which ``events_of`` reads."""
    sizes = {number: os.path.getsize(path) for number, path in files.items()}
    empty = _without_events(sizes, events_of)
    return [_of_file(path, sizes[number]) for number, path in files.items() if number not in empty]


def digests_of_events(recordings: Iterable[np.ndarray]) -> list[str]:
    """A digest for each recording or frame with events, whatever its fields' order and types."""
    digests = []
    for events in recordings:
        if events.dtype.names and len(events):
            columns = [events[name].astype("<f8") for name in sorted(events.dtype.names)]
            digests.append(_short(b"".join(column.tobytes() for column in columns)))
        elif not events.dtype.names and events.any():
            digests.append(_short(events.tobytes()))
    return digests


def _without_events(sizes: dict[int, int], events_of: Callable[[int], np.ndarray]) -> set[int]:
    """Such files are the smallest, so few need decoding."""
    empty: set[int] = set()
    for tried, number in enumerate(sorted(sizes, key=sizes.__getitem__)):
        if sizes[number] > _LONGEST_HEADER or tried - len(empty) == _ENOUGH_WITH_EVENTS:
            break
        if not len(events_of(number)):
            empty.add(number)
    return empty


def _of_file(path: str, size: int) -> str:
    with open(path, "rb", buffering=0) as file:
        if size <= _PIECES * _PIECE:
            return _short(file.read())
        pieces = [str(size).encode()]
        for piece in range(_PIECES):
            file.seek((size - _PIECE) * piece // (_PIECES - 1))
            pieces.append(file.read(_PIECE))
    return _short(b"".join(pieces))


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]
