"""Running a model on the frames of a recording's windows, a batch at a time."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.recording import CHUNK

Window = tuple[int | None, np.ndarray]  # its end in µs, and its events

_VALUES_A_BATCH = {"cpu": 2**20, "cuda": 2**23}  # of input: enough to keep each device busy


def batch_size(model: TrainedModel) -> int:
    """How many frames at a time suit the model's device."""
    most = _VALUES_A_BATCH.get(device_of(model).type, _VALUES_A_BATCH["cpu"])
    return max(1, most // math.prod(model.frame_shape or (most,)))


def frame_of(model: TrainedModel, events: np.ndarray, end: int | None = None) -> np.ndarray:
    """The frame of events from a reader, which get the fields that the model was trained on."""
    if fields := model.prediction.get("fields"):
        # Tonic's transforms tell sound by its lack of y, and compute in the fields' own types.
        columns = {name: events[name].astype(np.int64) for name in fields}
        if polarities := model.prediction.get("polarities"):
            columns["p"] = np.take(polarities, columns["p"])
        if model.prediction.get("is_in_seconds"):
            columns["t"] = columns["t"] / 1e6
        events = np.empty(len(events), [(name, columns[name].dtype) for name in fields])
        for name in fields:
            events[name] = columns[name]
    return model.preprocessing(events, end)


def outputs(
    model: TrainedModel, windows: Iterable[Window]
) -> Iterator[tuple[list[Window], Tensor]]:
    """Each batch of windows, with the model's output for it."""
    size, device = batch_size(model), device_of(model)
    batch: list[Window] = []
    frames: list[np.ndarray] = []
    held = 0
    for end, events in windows:
        frame = frame_of(model, events, end)
        if frames and (len(frames) == size or held > CHUNK or frame.shape != frames[0].shape):
            yield batch, model.outputs(torch.from_numpy(np.stack(frames)).to(device))
            batch, frames, held = [], [], 0
        batch.append((end, events))
        frames.append(frame)
        held += len(events)
    if frames:
        yield batch, model.outputs(torch.from_numpy(np.stack(frames)).to(device))
