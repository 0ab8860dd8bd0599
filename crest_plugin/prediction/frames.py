"""Running a model on the frames of a recording's windows, a batch at a time."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.inspection.inputs import device_of
from crest_plugin.readers.recording import CHUNK

Window = tuple[int | None, np.ndarray]  # its end in µs, and its events

_VALUES_A_BATCH = {"cpu": 2**20, "cuda": 2**23}  # of input: enough to keep each device busy


def batch_size(model: Any, values: int) -> int:
    """How many frames of that many values suit the model's device."""
    return max(1, _VALUES_A_BATCH[device_of(model).type] // values)


@torch.no_grad()
def outputs(model: Any, windows: Iterable[Window]) -> Iterator[tuple[list[Window], Tensor]]:
    """Each batch of windows, with the model's output for it."""
    for batch in _batches(model, windows):
        frames = np.stack([model.transform(events, end) for end, events in batch])
        yield batch, model(torch.from_numpy(frames).to(device_of(model)))


def _batches(model: Any, windows: Iterable[Window]) -> Iterator[list[Window]]:
    size = batch_size(model, model.transform.n_channels * math.prod(model.transform.frame_size))
    batch, held = [], 0
    for window in windows:
        batch.append(window)
        if (held := held + len(window[1])) > CHUNK or len(batch) == size:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch
