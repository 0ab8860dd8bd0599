"""The segmenter against a perceptron on the same features, and STC against cross-entropy."""

from benchmarks.comparisons.common import columns, compared, saved_as
from benchmarks.harness import real_data

PERCEPTRON = {"name": "perceptron", "widths": [64, 64], "input_steps": 0}
SIDES = {
    "Count baseline, STC": {"neuron": "relu", "model": PERCEPTRON},
    "EV-SpSegNet, STC": {},
    "EV-SpSegNet, cross-entropy": {"loss": {"gamma": 0}},
}
SHORT = {"epochs": 2, "frozen_norm_epochs": 1, "batch_size": 2, "trials": 4, "trial_epochs": 1}

if __name__ == "__main__":
    network, data = {"name": "ev-spsegnet", "widths": [12, 24, 48, 48]}, real_data() / "ev-uav"
    comparison = compared("segmenter", network, data, None, SIDES, recipe="evuav", **SHORT)
    rows = columns(comparison, "IoU", "Against", "Training")
    for row in rows:
        figures = comparison[row["Side"]]
        row |= {"Pd (%)": 100 * figures["pd"], "Fa (10⁻⁶)": 1e6 * figures["fa"]}
        row["Energy (mJ)"] = figures["energy_mj"]
    gap, margin, verdict = comparison.difference("EV-SpSegNet, STC", "EV-SpSegNet, cross-entropy")
    loss = [{"STC against cross-entropy": f"{verdict}, {100 * gap:+.1f} ± {100 * margin:.1f}"}]
    saved_as("segmenter", comparison, sides=rows, loss=loss)
