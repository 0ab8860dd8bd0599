"""What some of a data set's samples show of its frames and their length."""

import math

import numpy as np

from crest_plugin.datasets.durations import usual_duration
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import (
    Preprocessing,
    Transform,
    is_events,
    mestor_in,
    steps_of,
)
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.wiring import refuse_huge_frames

_SAMPLES = 32
_LONGEST_IN_SECONDS = 20  # of a sample. One in ms lasts more.
_EXCEPTIONAL = 10  # times the median sample's length


def survey(model: TrainedModel, dataset: EventDataset) -> None:
    """Note the frames' shape, and for ``predict`` a sample's length and its events' fields."""
    rows = evenly(np.arange(len(dataset)), _SAMPLES)
    note_frames(model, Frames(dataset, rows, Preprocessing(model.transform)))
    if "t" not in (dataset.events(0).dtype.names or ()):
        return
    if _is_in_seconds(dataset.events(0)["t"]):
        model.prediction["is_in_seconds"] = True
    else:
        mestor = mestor_in(model.transform)
        duration = (mestor and mestor.duration) or _duration(dataset, rows)
        model.prediction["period"] = duration and 1000 * math.ceil(duration / 1000)


def _is_in_seconds(t: np.ndarray) -> bool:
    return t.dtype.kind == "f" and bool((t % 1).any()) and np.ptp(t) < _LONGEST_IN_SECONDS


def _duration(dataset: EventDataset, rows: np.ndarray) -> int | None:
    if isinstance(dataset, ClassFolders):  # whose files nobody has checked for stray timestamps
        return usual_duration(dataset)
    spans = [np.ptp(t) + 1 for row in rows if len(t := dataset.events(row)["t"])]
    usual = [span for span in spans if span <= _EXCEPTIONAL * np.median(spans)]
    return math.ceil(max(usual)) if usual else None


def note_frames(model: TrainedModel, frames: Frames) -> None:
    """Note the longest shape among some of ``frames``, and what their transform is given."""
    if mestor := mestor_in(model.transform):
        _ = mestor.frame_size  # raises if the frames would differ
        refuse_huge_frames(mestor.shape or (mestor.n_channels, *mestor.frame_size))
    if mestor and mestor.shape and mestor is model.transform:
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
    if len(shapes) > 1 or any(map(_slices_by_amount, steps_of(model.transform))):
        model.prediction["length_varies"] = True
    if is_events(events := max(windows.values(), key=len)):
        _note_fields(model, events)
        if size := frames.dataset.stated_sensor_size():
            model.prediction["sensor_size"] = list(size[:2])


def _slices_by_amount(step: Transform) -> bool:
    """Whether it makes more frames of a longer recording, as some of Tonic's do."""
    return any(getattr(step, name, None) for name in ("time_window", "event_count", "dt"))


def _note_fields(model: TrainedModel, events: np.ndarray) -> None:
    """Tonic's transforms treat p as False and True unlike 0 and 1, or -1 and 1."""
    model.prediction["fields"] = [name for name in "xytp" if name in (events.dtype.names or ())]
    if "p" not in model.prediction["fields"]:
        return
    if events["p"].dtype == bool:
        model.prediction["polarities"] = [False, True]
    elif events["p"].min() < 0:
        model.prediction["polarities"] = [-1, 1]
