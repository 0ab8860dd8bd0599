"""What a command may do to its process and the library may not: memory, signals and errors."""

import ctypes
import gc
import io
import logging
import os
import platform
import re
import signal
import sys
import sysconfig
import threading
from collections.abc import Callable
from pathlib import Path
from traceback import FrameSummary, extract_tb

from crest_plugin.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h
_NOT_A_BUG = (InputError, OSError, ModuleNotFoundError)
_PACKAGE = Path(__file__).parents[1]
_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}
_LONGEST_LINE = 1200  # characters; a message may quote a value of any length


def run_as_command(app: Callable[[], object]) -> None:
    """Any error ends in one line on standard error and exit status 1, unless CREST_DEBUG is set."""
    keep_freed_memory()
    gc.set_threshold(100_000)  # importing torch would set off hundreds of collections
    if sys.argv[1:2] != ["train"]:  # where Lightning stops at the end of a step instead
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so drafts go
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack µ, or a class's name
        sys.stdout.reconfigure(errors="backslashreplace")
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
    if len(message) > _LONGEST_LINE:
        message = f"{message[: _LONGEST_LINE // 2]} ... {message[-_LONGEST_LINE // 2 :]}"
    if _is_out_of_memory(error):
        return "there is not enough memory; lower batch_size or the frames' size"
    if isinstance(error, _NOT_A_BUG):
        return message
    places = [place for place in extract_tb(error.__traceback__) if not _is_in_library(place)]
    place = places[-1]
    is_ours = Path(place.filename).is_relative_to(_PACKAGE)
    blame = "a bug, not a fault in your input" if is_ours else "your own code fails"
    return (
        f"{blame}: {type(error).__name__} at {place.filename}:{place.lineno} ({message}); "
        "CREST_DEBUG=1 shows the traceback"
    )


def _is_out_of_memory(error: Exception) -> bool:
    """torch has a class for it on a GPU, and only these words on a CPU."""
    is_torchs = type(error).__name__ == "OutOfMemoryError" or "can't allocate memory" in str(error)
    return is_torchs or isinstance(error, MemoryError)


def _is_in_library(place: FrameSummary) -> bool:
    """Whether this line is neither ours nor the user's."""
    path = Path(place.filename)
    if path.is_relative_to(_PACKAGE):
        return False
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or bool(_LIBRARY_FOLDERS & set(path.parts)) or not path.is_file()


def _unless_a_file_failed(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's writer meets a full disk in a thread, and hands the error on as well."""
    if not issubclass(failure.exc_type, OSError):
        threading.__excepthook__(failure)
