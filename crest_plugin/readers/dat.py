"""Prophesee's DAT files."""

import re
from pathlib import Path

import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE

# Comment lines, then one byte for the event type and one for the record size.
_HEADER = re.compile(rb"(?:% [^\n]*\n)+(?:.(?P<record_size>.))?", re.DOTALL)
_RECORD_SIZE = 8


def read_dat(path: Path) -> np.ndarray:
    """The file's events, with fields x, y, t (µs) and p.

    Decoded here because expelliarmus returns a truncated file's events without complaint.
    """
    content = path.read_bytes()
    header = _HEADER.match(content)
    start = header.end() if header else 0
    wrong_records = header is not None and header["record_size"] != bytes([_RECORD_SIZE])
    if not content or wrong_records or (len(content) - start) % _RECORD_SIZE:
        raise ValueError(f"{path} is cut short or is not a DAT file of events; copy it again")
    times, addresses = np.frombuffer(content, "<u4", offset=start).reshape(-1, 2).T
    events = np.empty(len(times), EVENT_DTYPE)
    events["t"] = times
    events["x"] = addresses & 0x3FFF
    events["y"] = (addresses >> 14) & 0x3FFF
    events["p"] = (addresses >> 28) & 1
    return events
