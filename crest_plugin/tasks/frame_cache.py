"""Frames on disk, under a key that changes with all that they depend on."""

import math
import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.cache import cache_folder, cache_key
from crest_plugin.files import atomic_path, growing_array, remove_dead_drafts

KEPT_BYTES = 20 * 10**9  # beyond this, the entries used longest ago go
_PATTERN = "frames-*.npy"
_CHECKSUM_BYTES, _BLOCK = 4, 2**22


class CachedFrames:
    """Frames ``[N, ...]`` mapped from a file. Another process maps it too, and gets no copy."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.array = np.asarray(np.load(path, mmap_mode="r"))

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedFrames, (self.path,)


def is_writable() -> bool:
    """Whether entries can be made, which they cannot for a user without a home folder."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    return os.access(cache_folder(), os.W_OK)


def cached(frames: Iterator[np.ndarray], files: list[str], *settings: object) -> CachedFrames:
    """``frames``, one for each of ``files``. A sound entry spares making any of them."""
    remove_dead_drafts(cache_folder())
    path = cache_folder() / _PATTERN.replace("*", cache_key(files, *settings))
    if not (path.exists() and _is_sound(path)):
        _write(path, frames, len(files))
    with suppress(PermissionError):  # another user's entry in a shared cache
        path.touch()
    return CachedFrames(path)


def _write(path: Path, frames: Iterator[np.ndarray], count: int) -> None:
    first = next(frames)
    size = count * first.nbytes
    _evict(down_to=KEPT_BYTES - min(size, KEPT_BYTES // 2))
    with atomic_path(path) as draft, draft.open("wb") as file:
        if size > shutil.disk_usage(draft.parent).free:
            raise OSError(
                f"the frames need {math.ceil(size / 1e9)} GB, more than is free in {path.parent}; "
                "lower mestor.output_size, or set CREST_CACHE to another folder"
            )
        with growing_array(file, first.dtype, first.shape) as append:
            for frame in chain([first], frames):
                append(frame[None])
        file.flush()
        file.write(_checksum(draft, file.tell()))  # NumPy ignores what follows the array


def _is_sound(path: Path) -> bool:
    length = path.stat().st_size - _CHECKSUM_BYTES
    if length <= 0:
        return False
    with path.open("rb") as file:
        file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        return file.read() == _checksum(path, length)


def _checksum(path: Path, length: int) -> bytes:
    """Of the file's first ``length`` bytes."""
    checksum = 0
    with path.open("rb", buffering=0) as file:
        for start in range(0, length, _BLOCK):
            checksum = zlib.crc32(file.read(min(_BLOCK, length - start)), checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES)


def _evict(down_to: int) -> None:
    with suppress(OSError):  # another run may be using or deleting an entry
        entries = {path: path.stat() for path in cache_folder().glob(_PATTERN)}
        total = 0
        for path in sorted(entries, key=lambda path: entries[path].st_mtime, reverse=True):
            total += entries[path].st_size
            if total > down_to:
                path.unlink()
