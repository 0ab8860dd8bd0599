"""``crest predict``: from a recording to files, in bounded memory."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.pictures.animation import ANIMATIONS, animation, enlarged_size, events_and_boxes
from crest_plugin.readers.box_arrays import BOX_DTYPE, THRESHOLD, WINDOW
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import Recording, joined
from crest_plugin.readers.windows import within_limit
from crest_plugin.tasks.classification.prediction import VERDICT_DTYPE, classified
from crest_plugin.tasks.detection.prediction import detected
from crest_plugin.tasks.row_files import TABLES, table
from crest_plugin.tasks.segmentation.clusters import target_boxes
from crest_plugin.tasks.segmentation.prediction import segmented
from crest_plugin.tasks.segmentation.trajectories import Trajectories

LABELLED_DTYPE = np.dtype([*EVENT_DTYPE.descr, ("probability", "<f4"), ("label", "u1")])
# What each task can write, as the file that an --out folder gets and the endings it may have.
_FILES: dict[str, dict[str, tuple[str | None, tuple[str, ...]]]] = {
    "classification": {"out": ("classes.csv", TABLES)},
    "detection": {"out": ("boxes.npy", TABLES), "draw": (None, ANIMATIONS)},
    "segmentation": {
        "out": ("events.npy", TABLES),
        "boxes": ("boxes.npy", TABLES),
        "draw": ("trajectories.png", (".png", ".pdf", ".svg")),
    },
}


@dataclass(frozen=True)
class Request:
    """The files to write by option, the least confidence, and the µs between predictions."""

    files: dict[str, Path]
    confidence: float | None = None
    period: int | None = None


def files_for(task: str, out: Path, **others: Path | None) -> dict[str, Path]:
    """The files by option. An ``out`` without an ending is a folder, which gets the usual ones."""
    files = {"out": out}
    if not out.suffix or out.is_dir():
        files = {option: out / name for option, (name, _) in _FILES[task].items() if name}
    files |= {option: path for option, path in others.items() if path}
    for option, path in files.items():
        if option not in _FILES[task]:
            raise InputError(f"a model for {task} has nothing for --{option}; omit it")
        one_of(f"the ending of --{option}", path.suffix.lower(), _FILES[task][option][1])
    return files


def predict(model: Any, recording: Recording, request: Request) -> str:
    """Write the files, all or none, and say in a line what was found."""
    run = {"classification": _classify, "detection": _detect, "segmentation": _segment}
    model.to(memory_format=torch.channels_last)
    with ExitStack() as files:
        return run[model.card.task](model, recording, request, files)


def _classify(model: Any, recording: Recording, request: Request, files: ExitStack) -> str:
    one_of("a classifier's --confidence", request.confidence, (None,))
    write = files.enter_context(table(request.files["out"], VERDICT_DTYPE, model.classes))
    period = request.period or model.card.prediction.get("period")
    votes: Counter[int] = Counter()
    for rows in classified(model, recording, period):
        write(rows)
        votes.update(rows["class_id"].tolist())
    if votes.total() == 1:
        return f"{model.classes[rows['class_id'][0]]} ({rows['class_confidence'][0]:.0%})"
    counts = ", ".join(
        f"{model.classes[number]} {count:,}" for number, count in votes.most_common()
    )
    return f"{votes.total():,} windows: {counts}"


def _detect(model: Any, recording: Recording, request: Request, files: ExitStack) -> str:
    saved, size = model.card.prediction, model.transform.sensor_size
    period = request.period or saved["period"]
    confidence = saved["confidence"] if request.confidence is None else request.confidence
    write = files.enter_context(table(request.files["out"], BOX_DTYPE, model.classes))
    picture = request.files.get("draw")
    add = files.enter_context(animation(picture, enlarged_size(size), period)) if picture else None
    count = 0
    for end, events, boxes in detected(model, recording, period, confidence):
        write(boxes)
        count += len(boxes)
        if add:
            newest = events[events["t"] >= end - period]
            add(events_and_boxes(newest, boxes, end, size, model.classes))
    return f"{count:,} boxes with a confidence of at least {confidence:.2f}"


def _segment(model: Any, recording: Recording, request: Request, files: ExitStack) -> str:
    one_of("a segmenter's --window", request.period, (None,))
    threshold = THRESHOLD if request.confidence is None else request.confidence
    write = files.enter_context(table(request.files["out"], LABELLED_DTYPE, ()))
    path = request.files.get("boxes")
    write_boxes = files.enter_context(table(path, BOX_DTYPE, model.classes[1:])) if path else None
    trajectories, waiting = Trajectories(), np.empty(0, EVENT_DTYPE)
    marked = total = 0
    for events, probabilities in segmented(model, within_limit(recording, WINDOW)):
        is_target = probabilities.astype(np.float64) >= threshold
        rows = np.empty(len(events), LABELLED_DTYPE)
        rows[list("xytp")], rows["probability"], rows["label"] = events, probabilities, is_target
        write(rows)
        marked, total = marked + int(is_target.sum()), total + len(events)
        if "draw" in request.files:
            trajectories.add(events, is_target)
        if write_boxes:  # the newest 50 ms may go on in the next window
            waiting = joined([waiting, events[is_target]])
            is_whole = waiting["t"] // WINDOW < events["t"].max() // WINDOW
            write_boxes(target_boxes(waiting[is_whole]))
            waiting = waiting[~is_whole]
    if write_boxes:
        write_boxes(target_boxes(waiting))
    if "draw" in request.files:
        trajectories.save(request.files["draw"], model.transform.sensor_size)
    return f"{marked:,} of {total:,} events are targets"
