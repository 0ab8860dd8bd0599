"""What a command may do to its process and the library may not: memory, signals and errors."""

import ctypes
import logging
import os
import platform
import re
import signal
import sys
import threading
from collections.abc import Callable
from traceback import extract_tb

from crest_plugin.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_NOT_A_BUG = (InputError, OSError, ModuleNotFoundError, MemoryError)


def run_as_command(app: Callable[[], object]) -> None:
    """Any error ends in one line on standard error and exit status 1, unless CREST_DEBUG is set."""
    keep_freed_memory()
    if sys.argv[1:2] != ["train"]:  # where Lightning stops at the end of a step instead
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts go
    notes = logging.getLogger("crest_plugin")
    notes.setLevel(logging.INFO)
    notes.handlers, notes.propagate = [logging.StreamHandler()], False
    if os.environ.get("CREST_DEBUG", "0") not in ("", "0"):
        app()
        return
    threading.excepthook = _unless_a_file_failed
    try:
        app()
    except Exception as error:
        sys.exit(f"crest: {_explained(error)}")


def keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory, rather than fault in fresh pages at every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def _explained(error: Exception) -> str:
    # A loader worker's error comes after that worker's traceback.
    message = re.sub(r"(?s)^Caught (\w+) in DataLoader.*\n[\w.]*\1: ", "", str(error))
    message = " ".join(message.split())
    if isinstance(error, _NOT_A_BUG) or type(error).__name__ == "OutOfMemoryError":
        return message or "there is not enough memory; lower batch_size or the frames' size"
    place = extract_tb(error.__traceback__)[-1]
    return (
        f"a bug, not a fault in your input: {type(error).__name__} at {place.filename}:"
        f"{place.lineno} ({message}); CREST_DEBUG=1 shows the traceback"
    )


def _unless_a_file_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer meets a full disk in a thread, and hands the error on as well."""
    if not issubclass(failure.exc_type, OSError):
        threading.__excepthook__(failure)
