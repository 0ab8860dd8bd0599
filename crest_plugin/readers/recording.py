"""An opened recording, and the errors of opening one."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crest_plugin.checks import check_pixels
from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE

CHUNK = 2**20  # events read at a time
# DVS128, DAVIS240, ATIS and Gen1, DAVIS346, VGA and HD.
USUAL_SENSORS = ((128, 128), (240, 180), (304, 240), (346, 260), (640, 480), (1280, 720))


@dataclass
class Assumption:
    """The time unit that reading took for a table that states none, and the µs that this gave."""

    unit: str | None = None  # None if it was stated or given
    duration: int = 0
    is_read_through: bool = False


@dataclass(frozen=True)
class Recording:
    """A file's events in chunks, and its sensor's width and height if the file states them."""

    path: Path
    chunks: Callable[[], Iterator[np.ndarray]]
    sensor_size: tuple[int, int] | None = None
    assumption: Assumption | None = None  # tables have one, which reading fills in
    # Of these names in lower case, the columns that a table has, in the order of the events.
    other_columns: Callable[[Collection[str]], dict[str, np.ndarray]] = lambda names: {}

    def __post_init__(self) -> None:
        if self.sensor_size:
            check_pixels(f"the sensor that {self.path} names", *self.sensor_size)

    def events(self) -> np.ndarray:
        """All the events at once."""
        chunks = list(self.chunks()) or [np.empty(0, EVENT_DTYPE)]
        return chunks[0] if len(chunks) == 1 else joined(chunks)

    def extent(self) -> tuple[int, int]:
        """The stated sensor, or else the smallest that holds the events."""
        if self.sensor_size:
            return self.sensor_size
        width, height = np.max([(1, 1), *map(extent_of, self.chunks())], axis=0).tolist()
        return width, height


def extent_of(events: np.ndarray) -> tuple[int, int]:
    """The width and height of the smallest sensor that holds the events."""
    return int(events["x"].max(initial=0)) + 1, int(events["y"].max(initial=0)) + 1


def joined(chunks: list[np.ndarray]) -> np.ndarray:
    """``np.concatenate`` of events as bytes, which is many times faster than by field."""
    return np.concatenate([chunk.view(np.uint8) for chunk in chunks]).view(EVENT_DTYPE)


def cut_short(path: Path, evidence: object) -> InputError:
    """The error for a file that is known to end too early."""
    return InputError(f"{path} is cut short ({evidence}); copy it again")


def damaged(path: Path, cause: object) -> InputError:
    """The error for a file that its format's reader refuses."""
    return InputError(f"{path} is damaged or is no {path.suffix} file ({cause}); save it again")
