"""Frames on disk, under a key that changes with all that they depend on."""

import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from crest_plugin.cache import cache_folder, cache_key
from crest_plugin.files import atomic_path

KEPT_BYTES = 20 * 10**9  # beyond this, the entries used longest ago go
_PATTERN = "frames-*.npy"


def cached(
    frames: Iterator[np.ndarray], files: list[str], reader: object, transform: object
) -> np.ndarray:
    """``frames``, one for each of ``files``, as one array on disk. A hit makes none of them."""
    path = cache_folder() / _PATTERN.replace("*", cache_key(files, reader, transform))
    if not path.exists():
        _write(path, frames, len(files))
    with suppress(PermissionError):  # another user's entry in a shared cache
        path.touch()
    return np.asarray(np.load(path, mmap_mode="r"))


def _write(path: Path, frames: Iterator[np.ndarray], count: int) -> None:
    first = next(frames)
    shape, size = (count, *first.shape), count * first.nbytes
    _evict(down_to=KEPT_BYTES - min(size, KEPT_BYTES // 2))
    with atomic_path(path) as draft, draft.open("wb") as file:
        if size > shutil.disk_usage(draft.parent).free:
            raise OSError(
                f"the frames need {math.ceil(size / 1e9)} GB, more than is free in {path.parent}; "
                "lower mestor.output_size, or set CREST_CACHE to another folder"
            )
        header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for frame in tqdm(chain([first], frames), "MESTOR", count, leave=False, disable=None):
            file.write(frame.data)


def _evict(down_to: int) -> None:
    with suppress(OSError):  # another run may be using or deleting an entry
        entries = {path: path.stat() for path in cache_folder().glob(_PATTERN)}
        total = 0
        for path in sorted(entries, key=lambda path: entries[path].st_mtime, reverse=True):
            total += entries[path].st_size
            if total > down_to:
                path.unlink()
