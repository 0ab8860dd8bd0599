"""A classifier's verdicts on a recording."""

from collections import Counter
from collections.abc import Callable, Iterable

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.errors import InputError
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.recording import Recording, joined
from crest_plugin.readers.whole_windows import whole_windows
from crest_plugin.tasks.running import Window, outputs
from crest_plugin.tasks.task import Request

VERDICT_DTYPE = np.dtype([("t", "<i8"), ("class_id", "<u4"), ("class_confidence", "<f4")])
_ONE_SAMPLE = 1.5  # times a training sample's length
_MOST_EVENTS = 2 * 10**7  # in one sample


def predict(
    model: TrainedModel,
    recording: Recording,
    request: Request,
    write: Callable[[np.ndarray], object],
) -> str:
    """One row for each period, or for all of a recording that is about one sample long."""
    one_of("a classifier's --confidence", request.confidence, (None,))
    period, votes = request.period or model.prediction.get("period"), Counter[str]()
    for batch, scores in outputs(model, _samples(recording, period)):
        rows = np.empty(len(batch), VERDICT_DTYPE)
        rows["t"] = [events["t"].max() for _, events in batch]
        best = scores.float().softmax(1).cpu().max(1)
        rows["class_confidence"], rows["class_id"] = best.values.numpy(), best.indices.numpy()
        write(rows)
        votes.update(model.classes[number] for number in rows["class_id"])
    if votes.total() == 1:
        return f"{model.classes[rows['class_id'][0]]} ({rows['class_confidence'][0]:.0%})"
    counts = ", ".join(f"{name} {count:,}" for name, count in votes.most_common())
    return f"{votes.total():,} windows: {counts}"


def _samples(recording: Recording, period: int | None) -> Iterable[Window]:
    held: list[np.ndarray] = []
    for chunk in filter(len, recording.chunks()):
        held.append(chunk)
        first = int(held[0]["t"].min())
        if period and chunk["t"].max() - first > _ONE_SAMPLE * period:
            return ((None, events) for _, events in whole_windows(recording, period, period, first))
        if not period and sum(map(len, held)) > _MOST_EVENTS:
            raise InputError(
                f"{recording.path} has over {_MOST_EVENTS:,} events, too many for one sample; "
                "pass --window with a sample's length"
            )
    return [(None, joined(held))] if held else []
