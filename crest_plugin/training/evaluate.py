"""Scoring a trained classifier."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.datasets.splits import hold_out
from crest_plugin.datasets.table import open_dataset
from crest_plugin.energy.profile import profile
from crest_plugin.functional.checks import one_of
from crest_plugin.models.model_file import load
from crest_plugin.training.frames import Frames, preprocess
from crest_plugin.training.hardware import Hardware, full_precision

_VALUES_A_BATCH = {"cpu": 2**20, "cuda": 2**23}  # of input: enough to keep each device busy


def evaluate(
    name_or_path: str, data: Path, split: str, on_spikes: bool, hardware: Hardware
) -> dict[str, Any]:
    """Scores on the test split, or on the training or validation part of the training split."""
    one_of("--split", split, ("test", "val", "train"))
    model: Any = load(name_or_path)
    card = model.card
    if on_spikes and card.network.get("neuron") == "relu":
        raise ValueError(f"{name_or_path} is a ReLU network, which has no spikes; omit --spiking")
    dataset = open_dataset(card.dataset, data, "test" if split == "test" else "train")
    if unknown := [name for name in dataset.classes if name not in card.classes]:
        raise ValueError(
            f"{data} has the class {unknown[0]!r}, but the model's are {', '.join(card.classes)}"
        )
    rows = None
    if split != "test":
        rows = hold_out(dataset.targets, card.validation_share)[split == "val"]
    elif card.trained_on is not None and card.trained_on == dataset.fingerprint():
        raise ValueError(
            f"the model was trained on {data}, so that is no test; give other recordings, "
            "or pass --split val"
        )
    frames = preprocess(dataset, model.transform, rows)
    score_of_class = np.array([card.classes.index(name) for name in dataset.classes])
    frames = replace(frames, labels=score_of_class[frames.labels])
    scores = score(model.to(hardware.device), frames, on_spikes)
    return {"split": split, "samples": len(frames), **scores}


@torch.no_grad()
def score(model: Any, frames: Frames, on_spikes: bool) -> dict[str, Any]:
    """Accuracy as a fraction; on spikes also the firing rate and the energy a sample."""
    device = next(model.parameters()).device
    size = max(1, _VALUES_A_BATCH[device.type] // frames.frames[0].size)
    batches = frames.batches(size)
    model.to(memory_format=torch.channels_last)
    predictions: list[Tensor] = []
    with full_precision(device):
        if on_spikes:
            report = profile(
                model, batches, on_output=lambda out: predictions.append(out.argmax(1))
            )
            extras = {"firing_rate": report.firing_rate, "energy_mj": report.energy_mj}
        else:
            predictions, extras = [model(batch.to(device)).argmax(1) for batch, _ in batches], {}
    correct = torch.cat(predictions).cpu().numpy() == frames.labels
    return {"accuracy": float(correct.mean()), **extras}
