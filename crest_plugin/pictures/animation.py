"""GIF and MP4 files, written frame by frame."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from crest_plugin.files import atomic_path
from crest_plugin.readers.box_arrays import corners_of

ANIMATIONS = (".gif", ".mp4")
_LEAST_WIDTH = 600  # px, which small sensors are enlarged to
_OFF_AND_ON = np.array([(70, 110, 200), (20, 20, 20)], np.uint8)
_BOX_COLOURS = ("#e6194b", "#118833", "#d97700", "#911eb4")


@contextmanager
def animation(
    path: Path, size: tuple[int, int], period: int
) -> Iterator[Callable[[Image.Image], None]]:
    """A function that adds a frame of ``size`` (width, height), lasting ``period`` µs."""
    from faery.extension import gif, mp4

    rate = min(max(1e6 / period, 1.0), 50.0)  # as fast as a GIF goes
    even = (size[0] + size[0] % 2, size[1] + size[1] % 2)  # as video needs
    is_empty = True

    def add(image: Image.Image) -> None:
        nonlocal is_empty
        is_empty = False
        with _encoding(draft):
            encoder.write(np.array(image.convert("RGBA").crop((0, 0, *even))))

    with atomic_path(path) as draft:
        if path.suffix.lower() == ".gif":
            encoder: Any = gif.Encoder(draft, even, rate, 90, True)
        else:
            encoder = mp4.Encoder(draft, even, rate, 20.0, "veryfast", "none", "baseline")
        try:
            yield add
            if is_empty:
                add(Image.new("RGB", size, "white"))
        except BaseException:
            with suppress(Exception):  # its complaint about an unfinished file would hide the cause
                encoder.__exit__(None, None, None)
            raise
        with _encoding(draft):
            encoder.__exit__(None, None, None)
        _check_room(draft)  # the video encoder passes over writes that fail


@contextmanager
def _encoding(draft: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # faery raises the base class itself
        _check_room(draft)
        raise OSError(f"{draft.name} could not be encoded ({error}); try another format") from error


def _check_room(draft: Path) -> None:
    """Raise ``OSError`` if the file could not have grown."""
    with draft.open("ab") as file:
        size = file.tell()
        file.write(bytes(2**16))
        file.truncate(size)


def enlarged_size(size: Sequence[int]) -> tuple[int, int]:
    """``size`` (width, height) times the whole number that makes it easy to see."""
    zoom = -(-_LEAST_WIDTH // max(size[:2]))
    return size[0] * zoom, size[1] * zoom


def events_and_boxes(
    events: np.ndarray, boxes: np.ndarray, end: int, sensor_size: Sequence[int], classes: list[str]
) -> Image.Image:
    """ON events in black and OFF in blue, under the boxes and the time."""
    pixels = np.full((sensor_size[1], sensor_size[0], 3), 255, np.uint8)
    pixels[events["y"], events["x"]] = _OFF_AND_ON[events["p"]]
    image = Image.fromarray(pixels).resize(enlarged_size(sensor_size), Image.Resampling.NEAREST)
    pen, zoom = ImageDraw.Draw(image), image.width // sensor_size[0]
    for box, corners in zip(boxes, corners_of(boxes) * zoom + [-3, -3, 2, 2], strict=True):
        colour = _BOX_COLOURS[box["class_id"] % len(_BOX_COLOURS)]
        pen.rectangle(corners.tolist(), outline=colour, width=2)
        label = f"{classes[box['class_id']]} {box['class_confidence']:.2f}"
        pen.text((corners[0], max(0, corners[1] - 13)), label, colour)
    pen.text((4, 2), f"{end / 1e6:.2f} s", "black", stroke_width=2, stroke_fill="white")
    return image
