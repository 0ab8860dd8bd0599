"""Making sure that events come as a model expects: from its sensor, and the same way up."""

from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import composed, steps_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.cameras import is_aedat2
from crest_plugin.readers.recording import USUAL_SENSORS, Recording, extent_of
from crest_plugin.tasks.table import task_named


def at_sensor_size(model: TrainedModel, size: tuple[int, ...]) -> TrainedModel:
    """The same network, with a transform for a sensor of ``size`` (W, H)."""
    old, keeps_scale = model.sensor_size, task_named(model.task).keeps_pixel_scale
    steps: list[Any] = steps_of(model.transform)
    if size == old:
        return model
    for index, step in enumerate(steps):
        own = getattr(step, "sensor_size", ())
        if is_dataclass(step) and ((own and tuple(own[:2]) == old) or (own is None and not old)):
            changes: dict[str, Any] = {"sensor_size": (*size, *(own or (0, 0, 2))[2:])}
            if keeps_scale and old and getattr(step, "output_size", None):
                scale = np.divide(vars(step)["output_size"], old[::-1])
                changes["output_size"] = np.ceil(scale * size[::-1]).astype(int).tolist()
            steps[index] = replace(step, **changes)  # type: ignore[type-var]
    if steps == steps_of(model.transform):
        raise InputError("the model's transform has no sensor_size to change; give another")
    resized, shape = model.rewrapped(), model.frame_shape or ()
    resized.transform = composed(steps)
    if "sensor_size" in resized.prediction:
        resized.prediction["sensor_size"] = list(size)
    follows_sensor = old and shape[-2:] == old[::-1]
    resized.frame_shape = (*shape[:-2], *size[::-1]) if follows_sensor else shape or None
    return resized


def refuse_unknown_orientation(
    model: TrainedModel, files: Iterable[str | Path], orientation: str | None
) -> None:
    """Raise if the model may be fed AEDAT 2 mirrored from how it was trained."""
    if orientation or model.origin.orientation_is_known:
        return
    paths = (
        Path(file) for file in files if str(file).lower().endswith((".aedat", ".aedat2", ".dat"))
    )
    if path := next(filter(is_aedat2, paths), None):
        raise InputError(
            f"the model is from when AEDAT 2 files such as {path.name} were read mirrored; pass "
            "--orientation stored if it was trained on AEDAT 2, or else --orientation upright"
        )


def on_sensor(
    recording: Recording, sensor_size: tuple[int, ...] | None, is_sure: bool
) -> Recording:
    """The recording, which raises ``ValueError`` as soon as it shows itself to be of another size.

    Unless the user ``is_sure``, that includes events that just fill a smaller, well-known sensor.
    """
    if sensor_size is None:
        return recording
    width, height = sensor_size[:2]

    def refuse(size: tuple[int, int]) -> None:
        raise InputError(
            f"{recording.path} is {size[0]}×{size[1]}, but the model takes {width}×{height}; pass "
            f"--sensor-size {size[0]}x{size[1]} to run it at a size that it was not trained on"
        )

    def chunks() -> Iterator[np.ndarray]:
        for number, chunk in enumerate(filter(len, recording.chunks())):
            size = extent_of(chunk)
            is_another = not (number or is_sure or recording.sensor_size) and size in USUAL_SENSORS
            if size[0] > width or size[1] > height or (is_another and size != (width, height)):
                refuse(size)
            yield chunk

    if recording.sensor_size not in (None, (width, height)) and not is_sure:
        assert recording.sensor_size is not None
        refuse(recording.sensor_size)
    return replace(recording, chunks=chunks)
