"""Training the examples' N-MNIST networks over several seeds."""

import statistics
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import torch

import crest_plugin as crest
from benchmarks.harness import percent_spread, real_data

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
import nmnist
import snntorch_nmnist as snntorch_example
import spikingjelly_nmnist as spikingjelly_example

__all__ = ["batches", "seeded", "snntorch_example", "spikingjelly_example", "summary", "trained"]
SEEDS, EPOCHS = (0, 1, 2), 6


@cache
def batches(split):
    return nmnist.loader(real_data() / "n-mnist", split)


def seeded(run):
    """The results of ``run()`` for each seed."""
    return [(torch.manual_seed(seed), run())[1] for seed in SEEDS]


def trained(model, loss_of):
    """The model after training, and the seconds that a step took."""
    model.to(memory_format=torch.channels_last)
    return model, nmnist.train(model, batches("Train"), EPOCHS, loss_of)


def summary(runs, energy=True):
    """Test accuracy on spikes, step time and energy of ``(model, step seconds)`` pairs."""
    accuracies = []
    for model, _ in runs:
        has_fsn = any(isinstance(module, crest.FSN) for module in model.modules())
        with crest.spiking(model) if has_fsn else nullcontext():
            accuracies.append(nmnist.accuracy(model, batches("Test")))
    seconds = [step for _, step in runs if step]
    row = {
        "Accuracy (%)": percent_spread(accuracies),
        "Step (ms)": statistics.median(seconds) * 1e3 if seconds else "",
    }
    if energy:
        reports = [crest.profile(model, batches("Test")) for model, _ in runs]
        row["Energy (µJ)"] = statistics.mean(report.energy_mj for report in reports) * 1e3
        row["Accumulates (k)"] = statistics.mean(report.accumulates for report in reports) / 1e3
    return row
