"""The formats that cameras record in, by their files' endings.

Each gives p = 1 for ON, and has its origin at top left.
"""

import re
from collections.abc import Callable
from pathlib import Path

from crest_plugin.errors import InputError
from crest_plugin.readers.aedat2 import open_aedat2
from crest_plugin.readers.aedat3 import open_aedat3
from crest_plugin.readers.by_library import open_atis, open_with_faery
from crest_plugin.readers.dat import open_dat
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.metavision import is_metavision_hdf5 as is_metavision_hdf5
from crest_plugin.readers.metavision import open_metavision_hdf5 as open_metavision_hdf5
from crest_plugin.readers.raw import open_raw
from crest_plugin.readers.recording import Recording


def is_aedat2(path: Path) -> bool:
    """Whether ``Hints.orientation`` changes what is read from the file."""
    return _aedat_version(path).startswith("2")


def _aedat_version(path: Path) -> str:
    """Such as ``"3.1"``, or empty."""
    with path.open("rb") as file:
        line = re.match(rb"#!AER-DAT([\d.]+)", file.read(12))
    return line[1].decode() if line else ""


def _open_aedat(path: Path, hints: Hints) -> Recording:
    version = _aedat_version(path)
    if version.startswith("2"):
        return open_aedat2(path, upright=hints.orientation != "stored")
    if version == "3.1":
        return open_aedat3(path)
    if version.startswith("4"):
        return open_with_faery(path, "aedat")
    found = f"is AEDAT {version}" if version else "names no version, so it is AEDAT 1 or no AEDAT"
    raise InputError(f"{path} {found}; we read AEDAT 2, 3.1 and 4, and jAER can save it as 2")


def _open_dat(path: Path, hints: Hints) -> Recording:
    """jAER's older files end in .dat too."""
    return _open_aedat(path, hints) if _aedat_version(path) else open_dat(path)


CAMERA_FORMATS: dict[str, Callable[[Path, Hints], Recording]] = {
    ".dat": _open_dat,
    ".raw": lambda path, _: open_raw(path),
    **dict.fromkeys((".aedat", ".aedat2", ".aedat3", ".aedat4"), _open_aedat),
    ".es": lambda path, _: open_with_faery(path, "es"),
    ".bin": lambda path, _: open_atis(path),
}
