"""jAER's AEDAT 2 files of DVS128 and DAVIS cameras, which no library that we found reads right."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, damaged
from crest_plugin.readers.records import count_records, read_header, unwrapped, without_strays

_DVS128 = "dvs128|tmpdiff128"
_SENSORS = {
    f"{_DVS128}|davis128": (128, 128),
    "davis208": (208, 192),
    "davis240|dvs240|sbret": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
}
# Each field's first bit in the address, and its number of bits.
_DVS128_FIELDS = {"p": (0, 1), "x": (1, 7), "y": (8, 7)}
_DAVIS_FIELDS = {"p": (11, 1), "x": (12, 10), "y": (22, 9)}
# The bits that mark a record as something else than an event.
_FRAME_OR_IMU, _DVS128_TRIGGER, _DAVIS_TRIGGER = 1 << 31, 1 << 15, 1 << 10


def sensor_of(chip: str) -> tuple[int, int] | None:
    """The width and height of one of iniVation's chips, by its name."""
    sizes = (size for name, size in _SENSORS.items() if re.search(name, chip, re.IGNORECASE))
    return next(sizes, None)


def open_aedat2(path: Path, upright: bool = True) -> Recording:
    """The file as a recording, without a DAVIS's frames and IMU samples.

    Stored addresses count from the bottom right, and a DVS128 stores 0 for ON. If not ``upright``
    they stay so, and triggers are taken for events.
    """
    header, start = read_header(path, b"#")
    line = re.search(r"AEChip: *(\S+)", header)
    chip = line[1].lower() if line else ""
    size, is_dvs128 = sensor_of(chip), bool(re.search(_DVS128, chip))
    if not (size or "davis" in chip):
        raise InputError(
            f"{path} names no DVS128 or DAVIS in an AEChip line, so its addresses are ambiguous; "
            "add that line, or save it again with jAER"
        )
    if upright and (not size or "stereo" in chip):
        raise InputError(
            f"{path} is from the chip {chip.split('.')[-1]}, whose orientation we do not know; "
            'pass --orientation stored (in Python, orientation="stored")'
        )
    fields, trigger = (
        (_DVS128_FIELDS, _DVS128_TRIGGER) if is_dvs128 else (_DAVIS_FIELDS, _DAVIS_TRIGGER)
    )
    skipped = np.uint32(_FRAME_OR_IMU | trigger if upright else _FRAME_OR_IMU)
    # A flipped field is its largest value less the stored one.
    flips = {"x": size[0] - 1, "y": size[1] - 1} if size and upright else {}
    if upright and is_dvs128:
        flips["p"] = 1
    count = count_records(path, start, 8)

    def chunks() -> Iterator[np.ndarray]:
        for first in range(0, count, CHUNK):
            words = np.fromfile(
                path, ">u4", 2 * min(CHUNK, count - first), offset=start + 8 * first
            )
            addresses, times = words[::2].astype(np.uint32), words[1::2]
            if not (is_event := addresses & skipped == 0).all():
                addresses, times = addresses.compress(is_event), times.compress(is_event)
            events = np.empty(len(times), EVENT_DTYPE)
            events["t"] = times
            is_off_sensor = False
            for name, (shift, bits) in fields.items():
                values = (addresses >> shift).astype(np.int16) & 2**bits - 1
                if name in flips:
                    values = flips[name] - values
                    is_off_sensor |= values.min(initial=0) < 0
                events[name] = values
            if is_off_sensor and len(events := without_strays(events, size)) == len(times):
                raise damaged(path, "its events lie off the chip that its AEChip line names")
            yield events

    return Recording(path, lambda: unwrapped(chunks()), size)
