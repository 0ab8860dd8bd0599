"""jAER's AEDAT 2 files of DVS128 and DAVIS cameras, which no library that we found reads right."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, damaged
from crest_plugin.readers.records import count_records, read_header, unwrapped

_SENSORS = {
    "dvs128|tmpdiff128": (128, 128),
    "davis240|sbret": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
    "davis": None,
}
# Each field's first bit in the address, and its number of bits.
_DVS128_FIELDS = {"p": (0, 1), "x": (1, 7), "y": (8, 7)}
_DAVIS_FIELDS = {"p": (11, 1), "x": (12, 10), "y": (22, 9)}


def open_aedat2(path: Path) -> Recording:
    """The file as a recording, without a DAVIS's frames and IMU samples."""
    header, start = read_header(path, b"#")
    if not header.startswith("#!AER-DAT2"):
        raise damaged(path, "of AEDAT, versions 2 and 4 can be read")
    chip = re.search(r"AEChip: *(\S+)", header)
    known = [name for name in _SENSORS if chip and re.search(name, chip[1], re.IGNORECASE)]
    if not known:
        raise InputError(
            f"{path} names no DVS128 or DAVIS in an AEChip line, so its addresses are ambiguous; "
            "add that line, or save it again with jAER"
        )
    fields = _DVS128_FIELDS if known[0].startswith("dvs128") else _DAVIS_FIELDS
    count = count_records(path, start, 8)

    def chunks() -> Iterator[np.ndarray]:
        for first in range(0, count, CHUNK):
            records = np.fromfile(path, ">u4", 2 * CHUNK, offset=start + 8 * first).reshape(-1, 2)
            addresses, times = records.compress(records[:, 0] < 2**31, axis=0).astype(np.uint32).T
            events = np.empty(len(times), EVENT_DTYPE)
            events["t"] = times
            for name, (shift, bits) in fields.items():
                events[name] = (addresses >> shift) & (2**bits - 1)
            yield events

    return Recording(path, lambda: unwrapped(chunks()), _SENSORS[known[0]])
