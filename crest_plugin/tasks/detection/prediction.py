"""A detector's boxes in the sensor's pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from crest_plugin.mestor.transform import MESTOR
from crest_plugin.prediction.frames import outputs
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.windows import windows
from crest_plugin.tasks.detection.network import LEAST_CONFIDENCE


def frame_scale(transform: MESTOR) -> np.ndarray:
    """The frame's pixels to one of the sensor's, across and down."""
    assert transform.sensor_size is not None
    return np.divide(transform.frame_size[::-1], transform.sensor_size[:2])


def sensor_boxes(
    model: Any, potentials: Tensor, confidence: float = LEAST_CONFIDENCE
) -> list[np.ndarray]:
    """Each frame's boxes, from the output for frames that ``model.transform`` made."""
    found = model.boxes(potentials, model.transform.frame_size, confidence)
    across, down = frame_scale(model.transform)
    for boxes in found:
        for name, scale in {"x": across, "w": across, "y": down, "h": down}.items():
            boxes[name] /= scale
    return found


def detected(
    model: Any, recording: Recording, period: int, confidence: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Every ``period`` µs: the time, the events that the model saw, and the boxes that it found."""
    for batch, potentials in outputs(
        model, windows(recording, int(model.transform.duration), period)
    ):
        found = sensor_boxes(model, potentials, confidence)
        for (end, events), boxes in zip(batch, found, strict=True):
            assert end is not None
            boxes["t"] = end
            yield end, events, boxes
