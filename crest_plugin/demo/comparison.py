"""One network trained with few-spikes neurons and with LIF neurons."""

import sys
from dataclasses import dataclass

import numpy as np
import torch

from crest_plugin.datasets import MovingShapes
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.trained import TrainedModel
from crest_plugin.nn.fsn import FSN
from crest_plugin.workflows.evaluate import evaluate
from crest_plugin.workflows.fit import fit

FSN_RUN, LIF_RUN = "FSN (K = 5)", "LIF (T = 5)"


@dataclass(frozen=True)
class Run:
    """A trained model and its test scores on real spikes."""

    model: TrainedModel
    scores: dict[str, float]


@dataclass(frozen=True)
class Comparison:
    """Both runs, and the data that they were scored on."""

    runs: dict[str, Run]
    test_set: MovingShapes


def compare(samples: int, epochs: int) -> Comparison:
    """Train both on the same simulated samples, with the same seed, schedule and input coding."""
    test_set = MovingShapes(samples // 4, "test")
    training, test = _simulated(MovingShapes(samples)), _simulated(test_set)
    FSN()(torch.zeros(2**20))  # compiles the kernels on the first ever run, before the clock starts
    runs = {}
    for name, neuron in {FSN_RUN: "fsn", LIF_RUN: "lif"}.items():
        model = fit(
            {"name": "convnet", "neuron": neuron, "widths": [16, 32, 32, 64], "input_steps": 5},
            training,
            MESTOR(test_set.sensor_size, n_time_bins=3),
            classes=test_set.classes,
            augment={"shift": 0.1, "flip": True},
            epochs=epochs,
            batch_size=32,
            learning_rate=1e-2,
            precision="float32",
            accelerator="cpu",  # on a GPU, a network this small would time the libraries' start
            verbose=sys.stdout.isatty(),
        )
        runs[name] = Run(model, evaluate(model, test, spiking=True))
    return Comparison(runs, test_set)


def _simulated(dataset: MovingShapes) -> list[tuple[np.ndarray, int]]:
    """Each sample, simulated once for both networks."""
    return [dataset[row] for row in range(len(dataset))]
