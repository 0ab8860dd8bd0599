"""cAER's AEDAT 3.1 files, in which DVS Gesture ships.

Decoded here because SpikingJelly takes a Python step for each event and keeps the invalid ones,
Tonic takes every kind of packet for events, and evlib refuses files that follow the specification.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.aedat2 import sensor_of
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, cut_short, damaged
from crest_plugin.readers.records import read_header, without_strays

# Kind, source, record size, the time's offset, its bits above the 31st, and the numbers of records:
# stored, used and valid.
_PACKET_HEADER = struct.Struct("<hhiiiiii")
_POLARITY, _RECORD_SIZE = 1, 8


def open_aedat3(path: Path) -> Recording:
    """The file as a recording: the valid events of its polarity packets."""
    header, start = read_header(path, b"#")
    encoding = re.search(r"(?m)^#Format: *(\S+)", header)
    if encoding and encoding[1] != "RAW":
        raise InputError(
            f"{path} is AEDAT 3.1 compressed as {encoding[1]}, and we read its RAW format; "
            "convert it to AEDAT 4 with DV"
        )
    size = sensor_of(" ".join(re.findall(r"(?m)^#-?Source \d+: *(\S+)", header)))

    def chunks() -> Iterator[np.ndarray]:
        held, count = [], 0
        for packet in _packets(path, start):
            held.append(packet)
            if (count := count + len(packet[0]) // _RECORD_SIZE) >= CHUNK:
                yield without_strays(_events(held), size)
                held, count = [], 0
        if held:
            yield without_strays(_events(held), size)

    return Recording(path, chunks, size)


def _packets(path: Path, position: int) -> Iterator[tuple[bytes, int]]:
    """Each polarity packet's records, and the high bits of their times."""
    end, camera = path.stat().st_size, None
    with path.open("rb") as file:
        while position < end:
            file.seek(position)
            if len(header := file.read(_PACKET_HEADER.size)) < _PACKET_HEADER.size:
                raise cut_short(path, "its last packet is incomplete")
            kind, source, size, offset, high, stored, used, valid = _PACKET_HEADER.unpack(header)
            is_sound = 0 <= offset < size and 0 <= valid <= used <= stored
            if not is_sound or (kind == _POLARITY and size != _RECORD_SIZE):
                raise damaged(path, f"no packet starts at byte {position}")
            if (position := position + len(header) + stored * size) > end:
                raise cut_short(path, "its last packet is incomplete")
            if kind == _POLARITY:
                if camera not in (None, source):
                    raise InputError(f"{path} holds several cameras' events; save each by itself")
                camera = source
                yield file.read(used * size), high


def _events(packets: list[tuple[bytes, int]]) -> np.ndarray:
    contents, highs = zip(*packets, strict=True)
    addresses, times = np.frombuffer(b"".join(contents), "<u4").reshape(-1, 2).T
    counts = [len(content) // _RECORD_SIZE for content in contents]
    events = np.empty(len(times), EVENT_DTYPE)
    events["t"] = np.repeat(np.array(highs, np.int64) << 31, counts) | times
    events["x"] = addresses >> 17
    events["y"] = addresses >> 2 & 0x7FFF
    events["p"] = addresses >> 1 & 1
    is_valid = addresses & 1 == 1
    return events if is_valid.all() else events.compress(is_valid)
