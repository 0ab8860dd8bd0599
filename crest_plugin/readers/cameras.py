"""The formats that cameras record in, by their files' endings."""

from collections.abc import Callable
from pathlib import Path

from crest_plugin.errors import InputError
from crest_plugin.readers.aedat2 import open_aedat2
from crest_plugin.readers.by_library import open_atis, open_raw, open_with_faery
from crest_plugin.readers.dat import open_dat
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Recording


def is_aedat2(path: Path) -> bool:
    """Whether ``Hints.orientation`` changes what is read from the file."""
    with path.open("rb") as file:
        return file.read(10) == b"#!AER-DAT2"


def is_metavision_hdf5(path: Path) -> bool:
    """Whether Metavision recorded this HDF5 file."""
    return False


def open_metavision_hdf5(path: Path) -> Recording:
    """Metavision's HDF5 file as a recording."""
    raise InputError(f"{path} is Metavision's HDF5, which cannot be read; save it as RAW")


def _open_aedat(path: Path, hints: Hints) -> Recording:
    with path.open("rb") as file:
        is_fourth = file.read(10) == b"#!AER-DAT4"
    return open_with_faery(path, "aedat") if is_fourth else open_aedat2(path)


CAMERA_FORMATS: dict[str, Callable[[Path, Hints], Recording]] = {
    ".dat": lambda path, _: open_dat(path),
    ".raw": lambda path, _: open_raw(path),
    **dict.fromkeys((".aedat", ".aedat2", ".aedat4"), _open_aedat),
    ".es": lambda path, _: open_with_faery(path, "es"),
    ".bin": lambda path, _: open_atis(path),
}
