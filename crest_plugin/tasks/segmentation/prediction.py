"""A segmenter's probabilities for a recording of any length, window by window."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of
from crest_plugin.readers.dtype import EVENT_DTYPE
from crest_plugin.readers.recording import joined
from crest_plugin.tasks.segmentation.features import WINDOW

MOST_EVENTS = 300_000  # in a window, which keeps the memory under 2 GB; denser ones are shorter


def event_windows(chunks: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Consecutive windows of at most 8 s, each with the number of its events that are not new.

    The last reaches back into the one before, so that a short end is not judged without context.
    """
    held = previous = np.empty(0, EVENT_DTYPE)
    for chunk in chunks:
        held = joined([held, chunk])
        while (length := _first_window(held["t"][: MOST_EVENTS + 1])) < len(held):
            previous, held = held[:length], held[length:]
            if held["t"].min() < previous["t"].max() - WINDOW // 8:
                raise InputError("the recording's time jumps back by over 1 s; sort its events")
            yield previous, 0
    if len(held):
        both = joined([previous, held])
        length = max(len(held), _first_window(both["t"][::-1][: MOST_EVENTS + 1]))
        yield both[-length:], length - len(held)


def _first_window(t: np.ndarray) -> int:
    return int(np.append(np.abs(t[:MOST_EVENTS] - t[:1]) >= WINDOW, True).argmax())


@torch.no_grad()
def segmented(
    model: Any, chunks: Iterable[np.ndarray], forward: Callable[[Tensor], Tensor] | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The events of each window in the chunks' order, and their probabilities of being targets."""
    device = device_of(model)
    for events, seen in event_windows(chunks):
        logits = (forward or model)(torch.from_numpy(model.transform(events)).to(device))
        yield events[seen:], logits[seen:].float().sigmoid().cpu().numpy()


def probabilities(
    model: Any, events: np.ndarray, forward: Callable[[Tensor], Tensor] | None = None
) -> np.ndarray:
    """``[N]`` for one recording in memory. ``forward`` runs in the model's stead."""
    return np.concatenate([np.empty(0), *(p for _, p in segmented(model, [events], forward))])
