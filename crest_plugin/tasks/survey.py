"""What some of a data set's samples show of its frames and their length."""

import math
from typing import Any

import numpy as np

from crest_plugin.datasets.durations import usual_duration
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Preprocessing, is_events, mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.wiring import refuse_huge_frames

_SAMPLES = 32
_EXCEPTIONAL = 10  # times the median sample's length


def survey(model: TrainedModel, dataset: Any) -> None:
    """Note the frames' shape, and for ``predict`` a sample's length and its events' fields."""
    rows = evenly(np.arange(len(dataset)), _SAMPLES)
    note_frames(model, Frames(dataset, rows, Preprocessing(model.transform)))
    if is_events(dataset.events(0)):
        mestor = mestor_in(model.transform)
        duration = (mestor and mestor.duration) or _duration(dataset, rows)
        model.prediction["period"] = duration and 1000 * math.ceil(duration / 1000)


def _duration(dataset: Any, rows: np.ndarray) -> int | None:
    if isinstance(dataset, ClassFolders):  # whose files nobody has checked for stray timestamps
        return usual_duration(dataset)
    spans = [np.ptp(t) + 1 for row in rows if len(t := dataset.events(row)["t"])]
    usual = [span for span in spans if span <= _EXCEPTIONAL * np.median(spans)]
    return math.ceil(max(usual)) if usual else None


def note_frames(model: TrainedModel, frames: Frames) -> None:
    """Note the longest shape among some of ``frames``, and what their transform is given."""
    if mestor := mestor_in(model.transform):
        _ = mestor.frame_size  # raises if the frames would differ
        refuse_huge_frames((mestor.n_channels, *mestor.frame_size))
    if mestor is not None and mestor is model.transform:
        return
    indices = evenly(np.arange(len(frames)), _SAMPLES)
    windows = {index: frames.window(int(frames.rows[index]))[0] for index in indices}
    shapes = {frames.frame(index).shape for index, events in windows.items() if len(events)}
    if len({shape[1:] for shape in shapes}) != 1:
        raise InputError(
            f"the samples' frames must have one size, not {sorted(shapes)[:3]}; give the "
            "transform one sensor_size"
        )
    model.frame_shape = max(shapes)
    refuse_huge_frames(model.frame_shape)
    if names := windows[0].dtype.names:
        model.prediction["fields"] = [name for name in "xytp" if name in names]
        if size := frames.dataset.stated_sensor_size():
            model.prediction["sensor_size"] = list(size[:2])
