"""What the cameras' formats share: lines of text, records of a fixed size, clocks and strays."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from crest_plugin.readers.recording import CHUNK, cut_short, joined

_LONGEST_LINE = 2**16
_TEXT_LINE = re.compile(rb"[^\x00-\x08\x0a-\x1f]*\r?\n")  # a record may start with the mark too


def read_header(path: Path, mark: bytes) -> tuple[str, int]:
    """The leading lines that start with ``mark``, and their length in bytes."""
    lines = []
    with path.open("rb") as file:
        while (line := file.readline(_LONGEST_LINE)).startswith(mark) and _TEXT_LINE.match(line):
            lines.append(line)
            if line.rstrip() == b"% end":
                break
    return b"".join(lines).decode("latin-1"), sum(map(len, lines))


def header_fields(header: str) -> dict[str, str]:
    """Prophesee's lines ``% key value``, in lower case."""
    return dict(re.findall(r"(?m)^% +(\w+)[ \t]+(.*\S)", header.lower()))


def size_in(text: str) -> tuple[int, int] | None:
    """The sensor in lines of Prophesee's such as ``geometry 640x480`` or ``width=640``."""
    if geometry := re.search(r"(?i)\bgeometry +(\d{1,9})x(\d{1,9})", text):
        return int(geometry[1]), int(geometry[2])
    width = re.search(r"(?i)[ ;]width[ =]+(\d{1,9})", text)
    height = re.search(r"(?i)[ ;]height[ =]+(\d{1,9})", text)
    return (int(width[1]), int(height[1])) if width and height else None


def count_records(path: Path, start: int, size: int) -> int:
    """The number of records from byte ``start``. A part of one is an error."""
    count, rest = divmod(path.stat().st_size - start, size)
    if rest or count < 0:
        raise cut_short(path, f"its last {size}-byte record is incomplete")
    return count


def unwrapped(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The chunks with their 32-bit clock, which starts again every 72 minutes, counting on."""
    last = None
    for chunk in chunks:
        t = chunk["t"]
        if len(t):
            last = t[0] if last is None else last
            if t.min() < max(last, t.max()) - 2**31:
                steps = np.diff(t, prepend=last)
                t[:] = last + ((steps + 2**31) % 2**32 - 2**31).cumsum()
            last = t[-1]
        yield chunk


def in_chunks(packets: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Small arrays of events, joined into chunks."""
    held, count = [], 0
    for packet in packets:
        held.append(packet)
        if (count := count + len(packet)) >= CHUNK:
            yield joined(held)
            held, count = [], 0
    if held:
        yield joined(held)


def on_sensor(events: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """The events that lie on a sensor of this width and height."""
    x, y = events["x"].view(np.uint16), events["y"].view(np.uint16)  # below 0 is far above
    if x.max(initial=0) < size[0] and y.max(initial=0) < size[1]:
        return events
    return events.compress((x < size[0]) & (y < size[1]))


def without_strays(events: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """The events without the odd one that a camera puts off its sensor.

    If many lie off it, the stated size is what is wrong, and all are kept.
    """
    kept = on_sensor(events, size) if size else events
    most_strays = min(len(events) / 2, max(10, len(events) / 100))
    return kept if len(events) - len(kept) <= most_strays else events
