"""What some of a data set's samples show of its frames and their length."""

import math
from typing import Any

import numpy as np

from crest_plugin.datasets.durations import usual_duration
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Preprocessing, is_events, mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.frames import Frames

_SAMPLES = 32


def survey(model: TrainedModel, dataset: Any) -> None:
    """Note the frames' shape, and for ``predict`` a sample's length and its events' fields."""
    rows = evenly(np.arange(len(dataset)), _SAMPLES)
    note_frames(model, Frames(dataset, rows, Preprocessing(model.transform)))
    if is_events(dataset.events(0)):
        mestor = mestor_in(model.transform)
        duration = (mestor and mestor.duration) or usual_duration(dataset, rows)
        model.prediction["period"] = duration and 1000 * math.ceil(duration / 1000)


def note_frames(model: TrainedModel, frames: Frames) -> None:
    """Note the longest shape among some of ``frames``, and what their transform is given."""
    if mestor := mestor_in(model.transform):
        _ = mestor.frame_size  # raises if the frames would differ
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
    if names := windows[0].dtype.names:
        model.prediction["fields"] = [name for name in "xytp" if name in names]
        if size := frames.dataset.stated_sensor_size():
            model.prediction["sensor_size"] = list(size[:2])
