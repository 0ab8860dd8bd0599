"""Prophesee's RAW files, in EVT2, EVT2.1 and EVT3.

Decoded here, as OpenEB decodes them, because faery lacks EVT2.1, freezes EVT3's clock where it
skips a step and invents times before the first one, while evlib loads a file whole and misreads
EVT2.1's legacy word order.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import CHUNK, Recording, damaged
from crest_plugin.readers.records import (
    count_records,
    header_fields,
    read_header,
    size_in,
    without_strays,
)

# One word of each encoding. EVT2.1's is one of EVT2 and a mask of 32 columns.
_WORDS = {"EVT2": np.dtype("(1,)<u4"), "EVT21": np.dtype("(2,)<u4"), "EVT3": np.dtype("<u2")}
# What the system_ID of an old header stands for.
_SYSTEMS = {
    **dict.fromkeys((21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162), ("EVT2", (640, 480))),
    **dict.fromkeys((26, 31, 39), ("EVT2", (1280, 720))),
    **dict.fromkeys((30, 46, 48, 49, 50), ("EVT3", (1280, 720))),
    40: ("EVT3", (640, 480)),
}
_FIRST_LITTLE_ENDIAN_SYSTEM = 55


def open_raw(path: Path) -> Recording:
    """The file as a recording, without its triggers."""
    from crest_plugin.readers import raw_kernels

    header, start = read_header(path, b"% ")
    fields = header_fields(header)
    encoding, size = _encoding(path, fields), size_in(header)
    if not encoding:  # a newer header's system_ID tells less: converters make one up
        encoding, system_size = _system(path, fields)
        size = size or system_size
    word = _WORDS[encoding]
    count = count_records(path, start, word.itemsize)
    decode = raw_kernels.decode_evt3 if encoding == "EVT3" else raw_kernels.decode_evt2
    has_mask_first = encoding == "EVT21" and not _is_legacy(fields)
    origin = _number(fields, "t0")  # faery's files count from there

    def chunks() -> Iterator[np.ndarray]:
        state = raw_kernels.first_state()
        for first in range(0, count, CHUNK):
            offset = start + first * word.itemsize
            words = np.fromfile(path, word, min(CHUNK, count - first), offset=offset)
            if has_mask_first:
                words = words[:, ::-1].copy()
            while len(words):
                events = np.empty(min(CHUNK, 2 * len(words)) + raw_kernels.SPARE, EVENT_DTYPE)
                used, found = decode(words, state, origin, events)
                words = words[used:]
                yield without_strays(events[:found], size)
        if count and state[0] == raw_kernels.UNKNOWN:
            raise damaged(path, f"read as {encoding}, no word tells the time")

    return Recording(path, chunks, size)


def _encoding(path: Path, fields: dict[str, str]) -> str | None:
    """The encoding that the header names, as in ``format EVT21;...`` or ``evt 2.1``."""
    if "format" in fields:
        name = fields["format"].split(";")[0].upper()
    elif "evt" in fields:
        name = "EVT" + fields["evt"]
    else:
        return None
    encoding = re.sub(r"\.?0$|\.", "", name)
    if encoding not in _WORDS:
        raise InputError(
            f"{path} is encoded in {name}, and we read EVT2, EVT2.1 and EVT3; "
            "convert it with metavision_file_to_dat"
        )
    return encoding


def _system(path: Path, fields: dict[str, str]) -> tuple[str, tuple[int, int]]:
    if not fields:
        raise damaged(path, "it has no header of Prophesee's")
    if _number(fields, "system_id") not in _SYSTEMS:
        raise InputError(
            f"{path} names neither its encoding nor a known system_ID; "
            "put a line such as '% evt 3.0' at its start"
        )
    return _SYSTEMS[_number(fields, "system_id")]


def _is_legacy(fields: dict[str, str]) -> bool:
    """Whether EVT2.1's mask is the second half of its word."""
    stated = re.search(r"endianness=(\w+)", fields.get("format", ""))
    if endianness := stated[1] if stated else fields.get("endianness"):
        return endianness == "legacy"
    makers = {value for key, value in fields.items() if key.endswith("integrator_name")}
    is_old = 0 < _number(fields, "system_id") < _FIRST_LITTLE_ENDIAN_SYSTEM
    return is_old and makers <= {"prophesee"}


def _number(fields: dict[str, str], key: str) -> int:
    return int(fields[key]) if re.fullmatch(r"[0-9]{1,18}", fields.get(key, "")) else 0
