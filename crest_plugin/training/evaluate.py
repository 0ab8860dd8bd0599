"""Scoring a trained classifier."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import nn

from crest_plugin.energy.profile import profile
from crest_plugin.functional.checks import one_of
from crest_plugin.models.model_file import load
from crest_plugin.nn.spike_mode import spiking
from crest_plugin.training.frames import Frames, open_dataset, preprocess

_BATCH_SIZE = 64


def evaluate(model_path: str, data: Path, split: str, on_spikes: bool) -> dict[str, Any]:
    """Scores on the test split, or on the training or validation part of the training split."""
    one_of("--split", split, ("test", "val", "train"))
    model: Any = load(model_path)
    dataset = open_dataset(model.card.dataset, data, "test" if split == "test" else "train")
    frames = preprocess(dataset, model.transform)
    if split != "test":
        training, validation = frames.hold_out(model.card.validation_share)
        frames = validation if split == "val" else training
    return {"split": split, "samples": len(frames), **score(model, frames, on_spikes)}


def score(model: Any, frames: Frames, on_spikes: bool) -> dict[str, Any]:
    """Accuracy as a fraction; on spikes also the firing rate and the energy a sample."""
    batches = frames.batches(_BATCH_SIZE)
    model.to(memory_format=torch.channels_last)
    if not on_spikes:
        return {"accuracy": _accuracy(model, batches)}
    always_spikes = model.card.network.get("neuron") == "lif"
    with nullcontext() if always_spikes else spiking(model):
        accuracy = _accuracy(model, batches)
    report = profile(model, batches)
    return {"accuracy": accuracy, "firing_rate": report.firing_rate, "energy_mj": report.energy_mj}


@torch.no_grad()
def _accuracy(model: nn.Module, batches: Any) -> float:
    correct = sum(int((model(frames).argmax(1) == labels).sum()) for frames, labels in batches)
    return correct / len(batches.dataset)
