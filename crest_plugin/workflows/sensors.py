"""Making sure that a recording is from a sensor of the size that a model expects."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.readers.recording import USUAL_SENSORS, Recording, extent_of


def resize_model(model: Any, size: tuple[int, int]) -> None:
    """Have the model take a sensor of ``size``. A detector's pixels keep their scale."""
    transform, changes = model.transform, dict[str, Any](sensor_size=size)
    if model.card.task == "detection" and transform.output_size:
        scale = np.divide(transform.output_size, transform.sensor_size[1::-1])
        changes["output_size"] = np.ceil(scale * size[::-1]).astype(int).tolist()
    model.transform = replace(transform, **changes)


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
