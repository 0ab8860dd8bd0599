"""What matters in the segmenter, from short runs that are scored on validation recordings."""

from benchmarks.harness import keep_freed_memory, percent_spread, save
from benchmarks.runs import trained_and_scored

SHORT = {
    "validation_samples": 1,
    "epochs": 2,
    "frozen_norm_epochs": 1,
    "batch_size": 2,
    "model.widths": [12, 24, 48, 48],
}
BASELINE = {
    "model.name": "perceptron",
    "model.widths": [64, 64],
    "model.neuron": "relu",
    "loss.gamma": 0,
    "features.axes": "",
}
# Changes to the recipe, and the number of seeds.
ROWS = {
    "STC, k = 3, τ = 5, γ = 2": ({}, 3),
    "STC, γ = 1": ({"loss.gamma": 1}, 3),
    "Plain cross-entropy": ({"loss.gamma": 0}, 3),
    "STC, k = 5": ({"loss.k": 5}, 1),
    "STC, τ = 25": ({"loss.tau": 25}, 1),
    "STC, k = 7, τ = 51": ({"loss.k": 7, "loss.tau": 51}, 1),
    "Without GDSCA": ({"model.gdsca": False}, 1),
    "ReLU": ({"model.neuron": "relu"}, 1),
    "The paper's input: x, y, t, p, no counts": (
        {"features.counts": False, "features.axes": "xyt"},
        1,
    ),
    "Count baseline": (BASELINE, 1),
}


def run(changes, seed=0):
    return trained_and_scored("evuav", SHORT | changes | {"seed": seed}, "ev-uav", "val", False)


def row(title, changes, seeds):
    runs = [run(changes, seed) for seed in range(seeds)]
    columns = {"IoU (%)": "iou", "ACC (%)": "acc", "Pd (%)": "pd"}
    figures = {name: percent_spread([run[key] for run in runs]) for name, key in columns.items()}
    false_alarms = 1e6 * sum(run["fa"] for run in runs) / seeds
    return {"Change": title, "Seeds": seeds, **figures, "Fa (10⁻⁶)": false_alarms}


if __name__ == "__main__":
    keep_freed_memory()
    rows = [row(title, *settings) for title, settings in ROWS.items()]
    save("segmentation", where=run({})["machine"], ablation=rows)
