"""What DAT, RAW and AEDAT 2 share: lines of text, then records of a fixed size."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from crest_plugin.readers.recording import cut_short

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
