"""Validation accuracy against training time for every learning rule, one run at a time."""

import torch

import crest_plugin as crest
from benchmarks.harness import keep_freed_memory, real_data, save
from benchmarks.paper.runs import RULES, converted
from benchmarks.runs import fitted

SHORT = {"epochs": 10, "training_share": 0.25}
COMPILED = ("LIF on T frames", "LIF on MESTOR", "I-LIF", "FSN-BP")  # the rest gain nothing by it


def trained(rule, data):
    """The model, whose history is timed after any compilation."""
    changes = SHORT | RULES[rule] | {"compile": rule in COMPILED}
    torch.compiler.reset()
    fitted("ncars-quick", changes | {"epochs": 1}, data, accelerator="cpu")
    return fitted("ncars-quick", changes, data, accelerator="cpu")


def row(rule, history, accuracy):
    return {
        "Rule": rule,
        "Training (s)": history[-1]["seconds"],
        "Validation (%)": 100 * accuracy,
        "Waiting for data (%)": 100 * max(epoch["data_wait"] for epoch in history),
    }


if __name__ == "__main__":
    keep_freed_memory()
    data, rows, series = real_data() / "n-cars", [], {}
    for rule in RULES:
        model = trained(rule, data)
        history = model.history
        rows.append(row(rule, history, history[-1]["val_accuracy"]))
        series[rule] = [[epoch["seconds"], epoch["val_accuracy"]] for epoch in history]
        if rule == "ReLU":
            accuracy = crest.evaluate(converted(model), data, True, split="val")["accuracy"]
            rows.append(row("ReLU, converted", history, accuracy))
            series["ReLU, converted"] = [[history[-1]["seconds"], accuracy]]
    save("training_time", series=series, rules=rows)
