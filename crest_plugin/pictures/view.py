"""``crest view``: a recording's facts, and its MESTOR channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from crest_plugin.errors import InputError
from crest_plugin.files import atomic_path
from crest_plugin.mestor.transform import CHANNEL_TITLES, MESTOR
from crest_plugin.pictures.animation import ANIMATIONS, animation, enlarged_size
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.windows import windows

STILLS = (".png", ".jpg", ".jpeg", ".pdf")
_MARGIN = 22  # px, for the titles
_WHOLE = 500_000  # µs: a still shows all of a recording that is no longer


@dataclass(frozen=True)
class Facts:
    """What one pass over a recording tells. Times are in µs."""

    events: int
    first: int
    last: int
    size: tuple[int, int]


def facts_of(recording: Recording) -> Facts:
    """Raises ``ValueError`` if it has no events."""
    rows = [
        (len(chunk), chunk["t"].min(), chunk["t"].max(), chunk["x"].max(), chunk["y"].max())
        for chunk in recording.chunks()
        if len(chunk)
    ]
    if not rows:
        raise InputError(f"{recording.path} holds no events; check that it was recorded whole")
    counts, firsts, lasts, right, bottom = np.array(rows).T.tolist()
    size = recording.sensor_size or (max(right) + 1, max(bottom) + 1)
    return Facts(sum(counts), min(firsts), max(lasts), size)


def draw(recording: Recording, facts: Facts, path: Path, window: int | None) -> None:
    """Save an animation of each ``window`` (µs), or a still of the one with most events."""
    is_animation, span = path.suffix.lower() in ANIMATIONS, facts.last - facts.first + 1
    is_whole = not (is_animation or window) and span <= _WHOLE
    window = window or (span if is_whole else 50_000)
    transform = MESTOR(facts.size, n_time_bins=3, duration=window)
    slices: Iterator[tuple[int, np.ndarray]] = windows(recording, window, window, facts.first)
    width, height = enlarged_size(facts.size)
    size = (3 * width + 2 * _MARGIN, height + _MARGIN)

    def picture(end: int, events: np.ndarray) -> Image.Image:
        image = Image.new("RGB", size, "gainsboro")
        times = f"{(end - window - facts.first) / 1e6:.3f} to {(end - facts.first) / 1e6:.3f} s"
        for index, channel in enumerate(transform(events, end)):
            left, grey = index * (width + _MARGIN), Image.fromarray(np.uint8(255 - 255 * channel))
            image.paste(grey.resize((width, height), Image.Resampling.NEAREST), (left, _MARGIN))
            title = f"{list(CHANNEL_TITLES.values())[index]}, {times}"
            ImageDraw.Draw(image).text((left + 4, 2), title, "black", font_size=15)
        return image

    if is_animation:
        with animation(path, size, window) as add:
            for end, events in slices:
                add(picture(end, events))
    else:
        with atomic_path(path) as draft:
            picture(*max(slices, key=lambda item: len(item[1]))).save(draft)
