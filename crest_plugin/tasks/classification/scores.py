"""Scoring a trained classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.datasets.events import EventDataset
from crest_plugin.tasks.frames import Frames, preprocess
from crest_plugin.tasks.running import frame_batches, run_over


def score_classes(
    model: Any, dataset: EventDataset, rows: np.ndarray, on_spikes: bool
) -> dict[str, Any]:
    """``score`` of the samples ``rows``, whose classes may be only some of the model's."""
    frames = preprocess(dataset, model.transform, rows)
    score_of_class = np.array([model.classes.index(name) for name in dataset.classes])
    return score(model, replace(frames, labels=score_of_class[frames.labels]), on_spikes)


def score(model: Any, frames: Frames, on_spikes: bool) -> dict[str, Any]:
    """Accuracy as a fraction; on spikes also the firing rate and the energy a sample."""
    predictions: list[Tensor] = []
    batches = frame_batches(model, frames)
    extras = run_over(model, batches, on_spikes, lambda out: predictions.append(out.argmax(1)))
    correct = torch.cat(predictions).cpu().numpy() == frames.labels
    return {"accuracy": float(correct.mean()), **extras}
