"""The formats that faery and Tonic decode."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE, as_events
from crest_plugin.readers.recording import CHUNK, Recording, damaged, joined
from crest_plugin.readers.records import count_records, read_header

_LARGEST_RAW_SENSOR = (2048, 2048)  # coordinates have 11 bits; headers often give no size
_RAW_WORD_SIZES = {"2": 4, "20": 4, "21": 8, "3": 2, "30": 2}
_ATIS_RECORD_SIZE = 5


def open_raw(path: Path) -> Recording:
    """Prophesee's EVT2 and EVT3. faery would guess a missing version, and ignore half a word."""
    header, start = read_header(path, b"% ")
    version = re.search(r"(?im)^% (?:evt |format EVT)([23])\.?([01]?)", header)
    if not version or version[1] + version[2] not in _RAW_WORD_SIZES:
        raise damaged(path, "its header has no line such as '% evt 3.0'")
    count_records(path, start, _RAW_WORD_SIZES[version[1] + version[2]])
    return open_with_faery(path, "evt")


def open_with_faery(path: Path, file_type: Any) -> Recording:
    """RAW (``"evt"``), AEDAT 4 (``"aedat"``) or Event Stream (``"es"``)."""
    import faery

    with _blaming(path):
        stream = faery.events_stream_from_file(
            path, dimensions_fallback=_LARGEST_RAW_SENSOR, file_type=file_type
        )

    def packets() -> Iterator[np.ndarray]:
        with _blaming(path):
            yield from stream

    def chunks() -> Iterator[np.ndarray]:
        held, count = [], 0
        for packet in packets():
            held.append(as_events(packet, path))
            if (count := count + len(packet)) >= CHUNK:
                yield joined(held)
                held, count = [], 0
        if held:
            yield joined(held)

    size = stream.dimensions()
    return Recording(path, chunks, None if size == _LARGEST_RAW_SENSOR else size)


def open_atis(path: Path) -> Recording:
    """ATIS binary, as in N-MNIST. Its files are short, and are read whole."""
    from tonic.io import read_mnist_file

    count_records(path, 0, _ATIS_RECORD_SIZE)
    return Recording(path, lambda: iter([read_mnist_file(str(path), EVENT_DTYPE)]))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # faery raises Exception itself, and Rust's panics
        raise damaged(path, error) from error
