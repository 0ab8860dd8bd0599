"""What a user may say about a recording's file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
NUMPY_SUFFIXES, HDF5_SUFFIXES = (".npy", ".npz"), (".h5", ".hdf5")


@dataclass(frozen=True)
class Hints:
    """The options of ``read_events``."""

    columns: str | None = None
    time_unit: str | None = None
    group: str | None = None
    orientation: str | None = None

    def __post_init__(self) -> None:
        one_of("orientation", self.orientation, (None, "upright", "stored"))
        if self.time_unit is not None:
            one_of("time_unit", self.time_unit, MICROSECONDS)
        if self.columns is not None and sorted(self.order.replace("_", "")) != sorted("xytp"):
            raise InputError(
                f"columns must order x, y, t and p, with _ for any other, not {self.columns!r}"
            )

    def given(self) -> dict[str, Any]:
        """Those that are set, by name."""
        return {name: hint for name, hint in vars(self).items() if hint is not None}

    def for_file(self, path: str | PathLike[str]) -> "Hints":
        """Those that apply to the file's format, so that one set serves files of many formats."""
        suffix = Path(path).suffix.lower()
        if suffix not in (*TEXT_SUFFIXES, *NUMPY_SUFFIXES, *HDF5_SUFFIXES):
            return Hints(orientation=self.orientation)
        return self if suffix in (".npz", *HDF5_SUFFIXES) else replace(self, group=None)

    @property
    def order(self) -> str:
        """``columns`` without separators."""
        names = self.columns if isinstance(self.columns, Iterable) else ()
        return re.sub(r"[\s,]", "", "".join(map(str, names))).lower()
