"""Writing files whole or not at all, and never over earlier results unasked."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_DRAFT_PREFIX = ".partial-"


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes ``path`` only if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_DRAFT_PREFIX) as folder:
        draft = Path(folder, path.name)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())  # or a power cut could keep the name and lose the bytes
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise OSError(f"no room for {path} ({error.strerror}); free some space") from error
        draft.replace(path)


def remove_drafts(folder: Path) -> None:
    """Delete what a killed process left of ``atomic_path`` in ``folder``."""
    for draft in folder.glob(f"{_DRAFT_PREFIX}*"):
        shutil.rmtree(draft)


def refuse_existing(paths: Iterable[Path]) -> None:
    """Raise ``FileExistsError`` if a command would replace any of ``paths``."""
    for path in paths:
        if path.exists():
            raise FileExistsError(f"{path} exists; choose another --out, or pass --overwrite")


def claim(outputs: Iterable[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Refuse outputs that would replace an input, each other or, unless asked to, anything."""
    outputs, taken = list(outputs), {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken or path.is_dir():
            raise FileExistsError(f"{path} is a folder, or in use by this command; choose another")
        taken.add(path.resolve())
    if not overwrite:
        refuse_existing(outputs)
