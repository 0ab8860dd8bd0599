"""One network trained with few-spikes neurons and with LIF neurons."""

from dataclasses import dataclass
from typing import Any

import torch

from crest_plugin.datasets import MovingShapes
from crest_plugin.nn.fsn import FSN
from crest_plugin.training.evaluate import score
from crest_plugin.training.frames import preprocess
from crest_plugin.training.recipe import Augmentation, Recipe
from crest_plugin.training.train import History, fit
from crest_plugin.transforms.mestor import MESTOR

FSN_RUN, LIF_RUN = "FSN (K = 5)", "LIF (T = 5)"
_MESTOR = {"n_time_bins": 3}


@dataclass(frozen=True)
class Run:
    """A trained model, its learning curve and its test scores on real spikes."""

    model: Any
    history: History
    scores: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    """Both runs, and the data that they were scored on."""

    runs: dict[str, Run]
    test_set: MovingShapes


def compare(samples: int, epochs: int) -> Comparison:
    """Train both on the same simulated samples, with the same seed and schedule."""
    transform = MESTOR(MovingShapes.sensor_size, n_time_bins=_MESTOR["n_time_bins"])
    test_set = MovingShapes(samples // 4, "test")
    frames = preprocess(MovingShapes(samples), transform)
    test_frames = preprocess(test_set, transform)
    FSN()(torch.zeros(2**20))  # compiles the kernels on the first ever run, before the clock starts
    runs = {}
    for name, neuron in {FSN_RUN: "fsn", LIF_RUN: "lif"}.items():
        recipe = Recipe(
            dataset="moving-shapes",
            model={"name": "convnet", "neuron": neuron, "widths": [16, 32, 32, 64]},
            mestor=_MESTOR,
            augment=Augmentation(shift=0.1, flip=True),
            epochs=epochs,
            batch_size=32,
            learning_rate=1e-2,
        )
        card = recipe.card(MovingShapes.classes, MovingShapes.sensor_size)
        model, history = fit(recipe, card, *frames.hold_out(recipe.validation_share))
        runs[name] = Run(model, history, score(model, test_frames, on_spikes=True))
    return Comparison(runs, test_set)
