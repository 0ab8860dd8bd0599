"""Validation accuracy against training time for every learning rule, one run at a time."""

import torch

from benchmarks.harness import real_data, save
from benchmarks.paper.runs import RULES, converted
from crest_plugin.cli.allocator import keep_freed_memory
from crest_plugin.datasets import NCARS
from crest_plugin.tasks.classification.scores import score
from crest_plugin.tasks.frames import Frames
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import read_recipe
from crest_plugin.workflows.fit import card_for, fit, parts

SHORT = ["epochs=10", "training_share=0.25"]
COMPILED = ("LIF on T frames", "LIF on MESTOR", "I-LIF", "FSN-BP")  # the rest gain nothing by it


def measure(rule, dataset):
    """The model, its samples and its history, timed after any compilation."""
    changes = [*SHORT, *RULES[rule], f"compile={str(rule in COMPILED).lower()}"]
    recipe = read_recipe("ncars-quick", changes)
    card = card_for(recipe, dataset)
    training, validation = parts(recipe, card, dataset)
    few = Frames(training.frames[: recipe.batch_size], training.labels[: recipe.batch_size])
    torch.compiler.reset()
    fit(recipe, card, few, few, Hardware("cpu"))
    return training, validation, *fit(recipe, card, training, validation, Hardware("cpu"))


def row(rule, history, accuracy):
    return {
        "Rule": rule,
        "Training (s)": history[-1]["seconds"],
        "Validation (%)": 100 * accuracy,
        "Waiting for data (%)": 100 * max(epoch["data_wait"] for epoch in history),
    }


if __name__ == "__main__":
    keep_freed_memory()
    dataset, rows, series = NCARS(real_data() / "n-cars"), [], {}
    for rule in RULES:
        training, validation, model, history = measure(rule, dataset)
        rows.append(row(rule, history, history[-1]["val_accuracy"]))
        series[rule] = [[epoch["seconds"], epoch["val_accuracy"]] for epoch in history]
        if rule == "ReLU":
            accuracy = score(converted(model, training), validation, on_spikes=True)["accuracy"]
            rows.append(row("ReLU, converted", history, accuracy))
            series["ReLU, converted"] = [[history[-1]["seconds"], accuracy]]
    save("training_time", command="paper.training_time", series=series, rules=rows)
