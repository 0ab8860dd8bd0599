"""Running a model on the frames of a recording's windows, a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.inspection.inputs import device_of

Window = tuple[int | None, np.ndarray]  # its end in µs, and its events

_VALUES_A_BATCH = {"cpu": 2**20, "cuda": 2**23}  # of input: enough to keep each device busy
_MOST_WINDOWS = 32  # whose events are held meanwhile


def batch_size(model: Any, values: int) -> int:
    """How many frames of that many values suit the model's device."""
    return max(1, _VALUES_A_BATCH[device_of(model).type] // values)


@torch.no_grad()
def outputs(model: Any, windows: Iterable[Window]) -> Iterator[tuple[list[Window], Tensor]]:
    """Each batch of windows, with the model's output for it."""
    windows, size = iter(windows), 1
    while batch := list(islice(windows, size)):
        frames = np.stack([model.transform(events, end) for end, events in batch])
        size = min(_MOST_WINDOWS, batch_size(model, frames[0].size))
        yield batch, model(torch.from_numpy(frames).to(device_of(model)))
