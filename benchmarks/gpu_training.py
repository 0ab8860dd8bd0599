"""An epoch of ``crest train`` on N-CARS on a CUDA GPU, data and validation included."""

from benchmarks.harness import machine, real_data, save
from crest_plugin.datasets import NCARS
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import read_recipe
from crest_plugin.workflows.fit import card_for, fit, parts

RUNS = {
    "`ncars-quick`": ("ncars-quick", []),
    "`ncars-paper`, CSPDarknet-tiny": ("ncars-paper", ["model.name=cspdarknet-tiny"]),
    "`ncars`": ("ncars", []),
}


def second_epoch(name, changes, dataset):
    recipe = read_recipe(name, ["epochs=2", *changes])
    card = card_for(recipe, dataset)
    _, (first, second) = fit(recipe, card, *parts(recipe, card, dataset), Hardware("cuda"))
    return second["seconds"] - first["seconds"], second["data_wait"]


if __name__ == "__main__":
    dataset, rows = NCARS(real_data() / "n-cars"), []
    for title, (name, changes) in RUNS.items():
        seconds, data_wait = second_epoch(name, changes, dataset)
        lif_seconds, _ = second_epoch(name, [*changes, "model.neuron=lif"], dataset)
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
