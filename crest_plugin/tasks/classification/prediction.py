"""A classifier's verdicts on a recording."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from crest_plugin.errors import InputError
from crest_plugin.prediction.frames import Window, outputs
from crest_plugin.readers.recording import Recording, joined
from crest_plugin.readers.windows import windows

VERDICT_DTYPE = np.dtype([("t", "<i8"), ("class_id", "<u4"), ("class_confidence", "<f4")])
_ONE_SAMPLE = 1.5  # times a training sample's length
_MOST_EVENTS = 2 * 10**7  # in one sample


def classified(model: Any, recording: Recording, period: int | None) -> Iterator[np.ndarray]:
    """One row for each ``period`` µs, or for all of a recording that is about one sample long."""
    for batch, scores in outputs(model, _samples(recording, period)):
        rows = np.empty(len(batch), VERDICT_DTYPE)
        rows["t"] = [events["t"].max() for _, events in batch]
        best = scores.float().softmax(1).cpu().max(1)
        rows["class_confidence"], rows["class_id"] = best.values.numpy(), best.indices.numpy()
        yield rows


def _samples(recording: Recording, period: int | None) -> Iterable[Window]:
    held: list[np.ndarray] = []
    for chunk in filter(len, recording.chunks()):
        held.append(chunk)
        first = int(held[0]["t"].min())
        if period and chunk["t"].max() - first > _ONE_SAMPLE * period:
            return ((None, events) for _, events in windows(recording, period, period, first))
        if not period and sum(map(len, held)) > _MOST_EVENTS:
            raise InputError(
                f"{recording.path} has over {_MOST_EVENTS:,} events, too many for one sample; "
                "pass --window with a sample's length"
            )
    return [(None, joined(held))] if held else []
