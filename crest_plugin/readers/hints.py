"""What a user may say about a recording's file."""

import re
from dataclasses import dataclass

from crest_plugin.errors import InputError
from crest_plugin.functional.checks import one_of

MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}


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

    @property
    def order(self) -> str:
        """``columns`` without separators."""
        return re.sub(r"[\s,]", "", "".join(self.columns or "")).lower()
