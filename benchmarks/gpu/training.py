"""An epoch of ``crest train`` on N-CARS on a CUDA GPU, data and validation included."""

import numpy as np

from benchmarks.harness import machine, real_data, save
from benchmarks.runs import fitted
from crest_plugin.datasets import NCARS

RUNS = {
    "`ncars-quick`": ("ncars-quick", {}),
    "`ncars-paper`, CSPDarknet-tiny": ("ncars-paper", {"model.name": "cspdarknet-tiny"}),
    "`ncars`": ("ncars", {}),
}


def median_epoch(name, changes, dataset):
    """Seconds and the share spent on data, in the epochs after the first, which compiles."""
    history = fitted(name, changes | {"epochs": 4}, dataset, accelerator="cuda").history
    seconds = np.diff([epoch["seconds"] for epoch in history])
    return np.median(seconds), np.median([epoch["data_wait"] for epoch in history[1:]])


if __name__ == "__main__":
    dataset, rows = NCARS(real_data() / "n-cars"), []
    for title, (name, changes) in RUNS.items():
        seconds, data_wait = median_epoch(name, changes, dataset)
        lif_seconds, _ = median_epoch(name, changes | {"model.neuron": "lif"}, dataset)
        rows.append(
            {
                "Recipe": title,
                "Samples": len(dataset),
                "FSN (s)": seconds,
                "LIF ÷ FSN": lif_seconds / seconds,
                "FSN's host time on data (%)": 100 * data_wait,
            }
        )
    save("gpu_training", where=machine(gpu=True), epoch=rows)
