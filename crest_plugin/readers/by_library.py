"""The formats that faery and Tonic decode."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.readers.dtype import EVENT_DTYPE, as_events
from crest_plugin.readers.recording import Recording, cut_short, damaged
from crest_plugin.readers.records import in_chunks

_ATIS_RECORD_SIZE = 5
_EARLY_END = "failed to fill whole buffer"  # as Rust says it


def open_with_faery(path: Path, file_type: Any) -> Recording:
    """AEDAT 4 (``"aedat"``) or Event Stream (``"es"``)."""
    import faery

    with _blaming(path):
        stream = faery.events_stream_from_file(path, file_type=file_type)

    def packets() -> Iterator[np.ndarray]:
        with _blaming(path):
            yield from stream

    def chunks() -> Iterator[np.ndarray]:
        return in_chunks(as_events(packet, path) for packet in packets())

    return Recording(path, chunks, stream.dimensions())


def open_atis(path: Path) -> Recording:
    """ATIS binary, as in N-MNIST. Its files are short, and are read whole."""
    from tonic.io import read_mnist_file

    if path.stat().st_size % _ATIS_RECORD_SIZE:  # without a header, it may be any other .bin file
        raise damaged(path, f"its size is no multiple of ATIS's {_ATIS_RECORD_SIZE} bytes")
    return Recording(path, lambda: iter([read_mnist_file(str(path), EVENT_DTYPE)]))


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Turns faery's refusals into ours. Rust's panics are of a class that cannot be imported."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ not in ("Exception", "RuntimeError", "PanicException"):
            raise
        if _EARLY_END in str(error):
            raise cut_short(path, "its last packet is incomplete") from error
        raise damaged(path, error) from error
