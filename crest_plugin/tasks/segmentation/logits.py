"""One logit for each event, from a network on rows of events or on frames."""

import numpy as np
import torch
from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.models.feeding import Forward, put_to_rest
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.segmentation.features import EventFeatures


def works_on_rows(model: TrainedModel) -> bool:
    """Whether the network takes ``EventFeatures``' rows, rather than frames."""
    return isinstance(model.transform, EventFeatures)


def output_of(model: TrainedModel, inputs: Tensor, forward: Forward | None = None) -> Tensor:
    """Logits ``[N]`` of rows ``[N, 4 + C]``, or maps ``[B, h, w]`` of frames ``[B, ...]``."""
    if not works_on_rows(model):
        maps = model.outputs(inputs, forward)
        if maps.shape[1] != 1:
            raise InputError(f"a segmenter gives one channel of logits, not {maps.shape[1]}")
        return maps[:, 0]
    if model.feeding.resets:
        put_to_rest(model.network)
    rows = inputs if model.prediction.get("takes_coordinates", True) else inputs[:, 4:]
    logits = (forward or model.network)(rows)
    if logits.shape not in ((len(rows),), (len(rows), 1)):
        raise InputError(f"a segmenter gives one logit an event, not {list(logits.shape)}")
    return logits.reshape(-1)


def coordinates_of(events: np.ndarray, sample: int = 0) -> np.ndarray:
    """``[N, 4]`` as sample, x, y and the millisecond since the first event."""
    t = events["t"].astype(np.int64)
    milliseconds = (t - t.min()) // 1000 if len(t) else t
    columns = [np.full(len(t), sample), events["x"], events["y"], milliseconds]
    return np.column_stack(columns).astype(np.int64)


def at_events(maps: Tensor, coordinates: Tensor, sensor_size: tuple[int, int]) -> Tensor:
    """Each event's value in ``maps`` ``[B, h, w]``, which may be coarser than the sensor."""
    sample, x, y, _ = coordinates.to(maps.device, torch.long).T
    height, width = maps.shape[1:]
    return maps[sample, y * height // sensor_size[1], x * width // sensor_size[0]]
