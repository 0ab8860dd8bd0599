"""Where derived data is kept, and under which name."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_cache_path

from crest_plugin import __version__


def cache_folder() -> Path:
    """``CREST_CACHE``, or the user's cache folder. Anything that we put there may be deleted."""
    return Path(os.environ.get("CREST_CACHE") or user_cache_path("crest_plugin"))


def cache_key(files: Iterable[str], *settings: object) -> str:
    """A digest that changes with the package's version, the settings and any of the files."""
    statuses = [(os.path.abspath(file), os.stat(file)) for file in files]
    stamps = [(file, status.st_size, status.st_mtime_ns) for file, status in statuses]
    return hashlib.sha256(repr((__version__, *settings, stamps)).encode()).hexdigest()[:32]
