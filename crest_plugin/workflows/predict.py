"""``crest.predict``, and the same to files in bounded memory."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import non_negative_number, one_of, sides_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.files import reserved
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.recordings import open_recording, recording_of
from crest_plugin.tasks.row_files import row_file
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Request
from crest_plugin.workflows.inference import Model, inferring, model_to_use
from crest_plugin.workflows.sensors import at_sensor_size, on_sensor, refuse_unknown_orientation

File = str | PathLike[str]


def predict(
    model: Model,
    recording: File | np.ndarray,
    *,
    confidence: float | None = None,
    period: int | None = None,
    sensor_size: tuple[int, ...] | None = None,
    transform: Transform | None = None,
    out: File | None = None,
    draw: File | None = None,
    boxes: File | None = None,
    overwrite: bool = False,
    columns: str | None = None,
    time_unit: str | None = None,
    group: str | None = None,
    orientation: str | None = None,
) -> np.ndarray:
    """The rows of ``crest predict`` as a structured array, from the model's own device.

    A classifier gives ``t``, ``class_id`` and ``class_confidence`` for each window, a detector
    boxes in Prophesee's layout, and a segmenter every event with ``probability`` and ``label``.

    Args:
        model: What ``fit`` or ``load`` gave, what ``load`` takes, or any module.
        recording: A file, or an array of events with ``t`` in µs.
        confidence: The least for a box or a target event. By default the model's own.
        period: The µs between predictions. By default the model's own.
        sensor_size: ``(W, H)``, to run the model at another size than it was trained at.
        transform: In place of the model's own, or for a module that has none.
        out: Also write the rows there. Like ``draw``, ``boxes`` and ``overwrite``, it is as
            the command's option.
        columns: As for ``read_events``, like ``time_unit``, ``group`` and ``orientation``.

    Example:
        >>> rows = crest.predict(crest.load("ncars"), "car_td.dat")
        >>> rows["class_id"], rows["class_confidence"]
    """
    trained = model_to_use(model, transform)
    request = Request(confidence, period, files_for(trained, out, draw=draw, boxes=boxes))
    opened = opened_for(trained, recording, Hints(columns, time_unit, group, orientation))
    rows = [np.empty(0, task_named(trained.task).row_dtype)]
    run(trained, opened, request, sensor_size, overwrite, rows.append)
    return np.concatenate(rows, dtype=rows[0].dtype)


def files_for(model: TrainedModel, out: File | None, **others: File | None) -> dict[str, Path]:
    """The files by option. An ``out`` without an ending is a folder, which gets the usual ones."""
    possible = task_named(model.task).files
    given = {
        option: Path(path).expanduser() for option, path in {"out": out, **others}.items() if path
    }
    files = dict(given)
    if out and (not given["out"].suffix or given["out"].is_dir()):
        folder = given.pop("out")
        files = {option: folder / name for option, (name, _) in possible.items() if name} | given
    for option, path in files.items():
        if option not in possible:
            raise InputError(f"a model for {model.task} has nothing for --{option}; omit it")
        one_of(f"the ending of --{option}", path.suffix.lower(), possible[option].endings)
    return files


def opened_for(model: TrainedModel, recording: File | np.ndarray, hints: Hints) -> Recording:
    """The recording, read in the orientation that the model was trained in."""
    if not isinstance(recording, str | PathLike):
        return recording_of(recording, hints)
    orientation = hints.orientation or model.origin.options.get("orientation")
    window = task_named(model.task).window(model)
    opened = open_recording(recording, replace(hints, orientation=orientation), window)
    refuse_unknown_orientation(model, [opened.path], orientation)
    return opened


def run(
    model: TrainedModel,
    recording: Recording,
    request: Request,
    sensor_size: tuple[int, ...] | None,
    overwrite: bool,
    on_rows: Callable[[np.ndarray], object] = len,
) -> str:
    """Write the request's files, all or none, and say in a line what was found."""
    task = task_named(model.task)
    if request.period is not None:
        whole_number("period", request.period)
    if request.confidence is not None and non_negative_number("confidence", request.confidence) > 1:
        raise InputError(f"confidence must lie between 0 and 1, not {request.confidence}")
    if sensor_size is not None:
        model = at_sensor_size(model, sides_of("sensor_size", sensor_size)[:2])
    recording = on_sensor(recording, model.sensor_size, is_sure=sensor_size is not None)
    if not model.is_connected and len(start := next(filter(len, recording.chunks()), ())):
        task.assume(model, np.asarray(start))
    with reserved(request.files.values(), [recording.path], overwrite), ExitStack() as files:
        writers = [on_rows]
        if path := request.files.get("out"):
            writers.append(files.enter_context(row_file(path, task.row_dtype, model.classes)))

        def write(rows: np.ndarray) -> None:
            for writer in writers:
                writer(rows)

        with inferring(model):
            return task.predict(model, recording, request, write)
