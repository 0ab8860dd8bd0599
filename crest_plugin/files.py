"""Writing files whole or not at all, one writer at a time, and never over results unasked."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock, Timeout

DIGEST_LENGTH = 12  # hex digits of a recording's digest, which model files store end to end
_DRAFT_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes ``path`` only if the block ends without an error."""
    remove_dead_drafts(path.parent)
    folder = path.parent / f"{_DRAFT_PREFIX}{secrets.token_hex(6)}"
    draft = folder / path.name
    try:
        with locked(folder):
            folder.mkdir()
            try:
                yield draft
                with draft.open("r+b") as file:
                    os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
                draft.replace(path)
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    except Exception as error:
        if not (lack := _lack_of_room(error)):
            raise
        raise OSError(f"no room for {path} ({lack.strerror}); free some space") from error


def _lack_of_room(error: BaseException | None) -> OSError | None:
    """The full disk behind the error. A library may fail anew while it cleans up after one."""
    while error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return error
        error = None if error.__suppress_context__ else error.__context__
    return None


def remove_dead_drafts(folder: Path) -> None:
    """Delete what killed processes left of ``atomic_path``. A living writer holds its lock."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}*/"):
        with suppress(OSError), locked(draft):
            shutil.rmtree(draft)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of ``path``, or raise. The system frees a killed process's lock."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise FileExistsError(
            f"another run is writing {path}; wait for it, or choose another --out"
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):  # Windows cannot delete an open file, and there filelock does it
            os.unlink(lock.lock_file)
        lock.release()


def refuse_existing(paths: Iterable[Path]) -> None:
    """Raise ``FileExistsError`` if a command would replace any of ``paths``."""
    for path in paths:
        if path.exists():
            raise FileExistsError(f"{path} exists; choose another --out, or pass --overwrite")


@contextmanager
def reserved(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> Iterator[None]:
    """Lock the outputs. None may replace an input, another or, unless asked to, anything."""
    taken = {path.resolve() for path in inputs}
    with ExitStack() as locks:
        for path in outputs:
            if path.resolve() in taken or path.is_dir():
                raise FileExistsError(
                    f"{path} is a folder, or in use by this command; choose another"
                )
            taken.add(path.resolve())
            locks.enter_context(locked(path))
            if not overwrite:
                refuse_existing([path])
        yield


@contextmanager
def growing_array(
    file: BinaryIO, dtype: np.dtype, row_shape: tuple[int, ...] = ()
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends rows ``[N, *row_shape]`` to the new ``.npy`` file."""
    count = 0

    def write_header() -> None:
        # NumPy pads it, so that the number of rows can be written in afterwards.
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *row_shape)})

    def append(rows: np.ndarray) -> None:
        nonlocal count
        file.write(rows.astype(dtype, copy=False).tobytes())
        count += len(rows)

    write_header()
    yield append
    file.seek(0)
    write_header()
    file.seek(0, os.SEEK_END)
