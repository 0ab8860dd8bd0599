"""The paper's Table 1: three backbones, each from three seeds."""

import statistics
import sys

import torch

import crest_plugin as crest
from benchmarks.harness import percent_spread
from benchmarks.paper.runs import BACKBONES, main

SEEDS = (0, 1, 2)
# Parameters (M), synaptic operations (G), accuracy (%), firing rate (%) and energy (mJ).
PAPER = {
    "CSPDarknet-tiny": (3.41, 0.05, 94.9, 16.5, 0.04),
    "DenseNet121-16": (1.95, 0.07, 95.2, 14.6, 0.04),
    "ShuffleNetV2": (1.01, 0.01, 94.0, 17.6, 0.01),
}


def plan(full):
    return {
        (title, seed): {"model.name": name, "seed": seed}
        for title, name in BACKBONES.items()
        for seed in SEEDS
    }


def tables(results):
    rows = []
    for title, (parameters, operations, accuracy, rate, energy) in PAPER.items():
        runs = [results[title, seed] for seed in SEEDS]
        dense_twin = crest.create_model(BACKBONES[title], neuron="relu")
        macs = crest.profile(dense_twin, torch.rand(1, 3, 64, 64)).macs
        mean = {key: statistics.mean(r[key] for r in runs) for key in ("firing_rate", "energy_mj")}
        rows.append(
            {
                "Backbone": title,
                "Accuracy (%)": percent_spread([run["accuracy"] for run in runs]),
                "Paper's (%)": accuracy,
                "Parameters (M)": f"{runs[0]['parameters'] / 1e6:.2f} [{parameters}]",
                "Synapses (G)": f"{macs / 1e9:.3f} [{operations}]",
                "Firing rate (%)": f"{100 * mean['firing_rate']:.1f} [{rate}]",
                "Energy (mJ)": f"{mean['energy_mj']:.3f} [{energy}]",
            }
        )
    return {"backbones": rows}


if __name__ == "__main__":
    main(sys.modules[__name__])
