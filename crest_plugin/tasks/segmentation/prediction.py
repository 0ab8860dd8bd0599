"""A segmenter's probabilities for a recording of any length, window by window."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from torch import Tensor

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.box_arrays import BOX_DTYPE, THRESHOLD, WINDOW
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import Recording, joined
from crest_plugin.readers.windows import within_limit
from crest_plugin.tasks.row_files import row_file
from crest_plugin.tasks.running import frame_of
from crest_plugin.tasks.segmentation.clusters import target_boxes
from crest_plugin.tasks.segmentation.features import SCENE
from crest_plugin.tasks.segmentation.logits import (
    at_events,
    coordinates_of,
    output_of,
    works_on_rows,
)
from crest_plugin.tasks.segmentation.trajectories import Trajectories
from crest_plugin.tasks.task import Request

LABELLED_DTYPE = np.dtype([*EVENT_DTYPE.descr, ("probability", "<f4"), ("label", "u1")])
MOST_EVENTS = 300_000  # in a window, which keeps the memory under 2 GB; denser ones are shorter
_MOST_DISORDER = 1_000_000  # µs


def event_windows(
    chunks: Iterable[np.ndarray], duration: int = SCENE
) -> Iterator[tuple[np.ndarray, int]]:
    """Consecutive windows of at most ``duration`` µs, each with the number of events not new.

    The last reaches back into the one before, so that a short end is not judged without context.
    """

    def first_length(t: np.ndarray) -> int:
        is_beyond = np.abs(t[:MOST_EVENTS] - t[:1]) >= duration
        return int(np.append(is_beyond, True).argmax())

    held = previous = np.empty(0, EVENT_DTYPE)
    for chunk in chunks:
        held = joined([held, chunk])
        while (length := first_length(held["t"])) < len(held):
            previous, held = held[:length], held[length:]
            if held["t"][:MOST_EVENTS].min() < previous["t"].max() - _MOST_DISORDER:
                raise InputError("the recording's time jumps back by over 1 s; sort its events")
            yield previous, 0
    if len(held):
        both = joined([previous, held])
        length = max(len(held), first_length(both["t"][::-1]))
        yield both[-length:], length - len(held)


def segmented(
    model: TrainedModel, chunks: Iterable[np.ndarray], output: Callable[[Tensor], Tensor]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The events of each window in the chunks' order, and their probabilities of being targets."""
    device, transform, size = device_of(model), model.transform, model.sensor_size
    duration = SCENE if works_on_rows(model) else model.prediction["period"]
    for events, seen in event_windows(chunks, duration):
        if transform and works_on_rows(model):
            logits = output(torch.from_numpy(transform(events)).to(device))
        else:
            assert size
            maps = output(torch.from_numpy(frame_of(model, events)[None]).to(device))
            logits = at_events(maps, torch.from_numpy(coordinates_of(events)), size)
        yield events[seen:], logits[seen:].float().sigmoid().cpu().numpy()


def predict(
    model: TrainedModel,
    recording: Recording,
    request: Request,
    write: Callable[[np.ndarray], object],
) -> str:
    """Every event with its probability and label; if asked for, boxes and a picture too."""
    one_of("a segmenter's --window", request.period, (None,))
    threshold = THRESHOLD if request.confidence is None else request.confidence
    trajectories, waiting = Trajectories(), np.empty(0, EVENT_DTYPE)
    marked, total, write_boxes = 0, 0, None
    with ExitStack() as files:
        if path := request.files.get("boxes"):
            write_boxes = files.enter_context(row_file(path, BOX_DTYPE, model.classes[1:]))
        chunks = within_limit(recording, WINDOW)
        for events, probabilities in segmented(model, chunks, partial(output_of, model)):
            is_target = probabilities.astype(np.float64) >= threshold
            rows = np.empty(len(events), LABELLED_DTYPE)
            rows[list("xytp")] = events
            rows["probability"], rows["label"] = probabilities, is_target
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
            trajectories.save(request.files["draw"], model.sensor_size or (1, 1))
    return f"{marked:,} of {total:,} events are targets"
