"""A detector's boxes in a recording, in the sensor's pixels."""

from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from torch import Tensor

from crest_plugin.models.trained import TrainedModel
from crest_plugin.pictures.animation import animation, enlarged_size, events_and_boxes
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.whole_windows import whole_windows
from crest_plugin.tasks.detection.network import by_prior
from crest_plugin.tasks.detection.priors import LEAST_CONFIDENCE, priors_of
from crest_plugin.tasks.detection.samples import duration_of, frame_scale
from crest_plugin.tasks.running import outputs
from crest_plugin.tasks.task import Request


def sensor_boxes(
    model: TrainedModel, potentials: Tensor, confidence: float = LEAST_CONFIDENCE
) -> list[np.ndarray]:
    """Each frame's boxes, from the output for frames that ``model.transform`` made."""
    across, down = frame_scale(model)
    potentials = by_prior(potentials) if potentials.ndim == 4 else potentials
    found = priors_of(model).boxes(potentials, (model.frame_shape or ())[-2:], confidence)
    for boxes in found:
        for name, scale in {"x": across, "w": across, "y": down, "h": down}.items():
            boxes[name] /= scale
    return found


def predict(
    model: TrainedModel,
    recording: Recording,
    request: Request,
    write: Callable[[np.ndarray], object],
) -> str:
    """The boxes at the end of each period, and their animation if it is asked for."""
    period = request.period or model.prediction["period"]
    confidence = (
        model.prediction["confidence"] if request.confidence is None else request.confidence
    )
    size, count, add_picture = model.sensor_size or (1, 1), 0, None
    with ExitStack() as files:
        if path := request.files.get("draw"):
            add_picture = files.enter_context(animation(path, enlarged_size(size), period))
        windows = whole_windows(recording, duration_of(model), period)
        for batch, potentials in outputs(model, windows):
            found = sensor_boxes(model, potentials, confidence)
            for (end, events), boxes in zip(batch, found, strict=True):
                assert end is not None
                boxes["t"] = end
                write(boxes)
                count += len(boxes)
                if add_picture:
                    newest = events[events["t"] >= end - period]
                    add_picture(events_and_boxes(newest, boxes, end, size, model.classes))
    return f"{count:,} boxes with a confidence of at least {confidence:.2f}"
