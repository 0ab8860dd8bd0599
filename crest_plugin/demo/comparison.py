"""One network trained with few-spikes neurons and with LIF neurons."""

from dataclasses import dataclass
from typing import Any

import torch

from crest_plugin.datasets import MovingShapes
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.nn.fsn import FSN
from crest_plugin.tasks.classification.scores import score
from crest_plugin.tasks.frames import preprocess
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.history import History
from crest_plugin.training.recipe import Augmentation, Recipe
from crest_plugin.workflows.fit import card_for, fit, parts

FSN_RUN, LIF_RUN = "FSN (K = 5)", "LIF (T = 5)"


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
    training_set, test_set = MovingShapes(samples), MovingShapes(samples // 4, "test")
    recipes = {FSN_RUN: _recipe("fsn", epochs), LIF_RUN: _recipe("lif", epochs)}
    card = card_for(recipes[FSN_RUN], training_set)
    frames = parts(recipes[FSN_RUN], card, training_set)
    test_frames = preprocess(test_set, MESTOR(**card.mestor))
    FSN()(torch.zeros(2**20))  # compiles the kernels on the first ever run, before the clock starts
    runs = {}
    for name, recipe in recipes.items():
        # On a GPU, a network this small would time the start-up of the libraries.
        model, history = fit(recipe, card_for(recipe, training_set), *frames, Hardware("cpu"))
        runs[name] = Run(model, history, score(model, test_frames, on_spikes=True))
    return Comparison(runs, test_set)


def _recipe(neuron: str, epochs: int) -> Recipe:
    return Recipe(
        dataset="moving-shapes",
        model={"name": "convnet", "neuron": neuron, "widths": [16, 32, 32, 64]},
        mestor={"n_time_bins": 3},
        augment=Augmentation(shift=0.1, flip=True),
        epochs=epochs,
        batch_size=32,
        learning_rate=1e-2,
        precision="float32",
    )
