"""Accuracy of neurons with memory against LIF, and the training that each needs.

It takes about 40 minutes on one core. ``benchmarks.memory.speed`` then adds the times.
"""

import numpy as np

from benchmarks.harness import keep_freed_memory, save
from benchmarks.memory import conversion, speech
from benchmarks.memory.pipelines import (
    ALL_OR_NONE,
    EXAMPLES,
    GESTURE_NET,
    TUTORIAL,
    accuracy,
    curve,
    trained,
)
from benchmarks.memory.tuning import (
    as_published,
    percent,
    seeded,
    standard_error,
    tuned,
    tuned_on_speech,
)

LIF_ON_MERGED = ("lif", "summed")
DEFAULTS = {
    "lif": "The host's LIF",
    "fsn": "The same in our kernels (the default)",
    "levels": "More levels, `steps=3`",
    "graded": "Graded, `alpha=3`",
}
DEFAULTS_EPOCHS = {TUTORIAL: 3, GESTURE_NET: 5}
SPEECH_SIDES = [("lif", 1), ("fsn", 5), ("lif", 5), ("stateless", 5)]


def table(columns):
    """Rows from ``{pipeline: {row's name: cell}}``."""
    names = columns[TUTORIAL]
    return [{"": name, **{f"{p} (%)": columns[p][name] for p in columns}} for name in names]


def scored(run, epoch):
    models = [trained(each, epoch) for each in seeded(run)]
    return percent([accuracy(model, run.pipeline, "test", run.merged) for model in models])


def swapped(pipeline):
    runs = {"The host's LIF": "lif", "Only the name changed": "fsn"}
    runs = {name: as_published(pipeline, neuron) for name, neuron in runs.items()}
    return {name: scored(run, run.epochs) for name, run in runs.items()}


def defaults(pipeline):
    def on_validation(neuron):
        run, epochs = as_published(pipeline, neuron), DEFAULTS_EPOCHS[pipeline]
        run = run if neuron in ("lif", "fsn") else run._replace(epochs=epochs)
        return percent([curve(each)[epochs - 1] for each in seeded(run)])

    return {name: on_validation(neuron) for neuron, name in DEFAULTS.items()}


def to_lifs_accuracy(pipeline):
    """Each side, stopped when it is within a standard error of LIF's best validation accuracy."""
    losses = ("", ALL_OR_NONE) if pipeline == TUTORIAL else ("",)
    lif, fsn = ([neuron + loss for loss in losses] for neuron in ("lif", "fsn"))
    runs = [tuned(pipeline, lif, 1)]
    runs += [tuned(pipeline, side, merged) for side in (fsn, LIF_ON_MERGED) for merged in (5, 15)]
    curves = [np.array([curve(each) for each in seeded(run)]) for run in runs]
    best = curves[0][:, curves[0].mean(0).argmax()]
    target = best.mean() - standard_error(best)
    for run, by_seed in zip(runs, curves, strict=True):
        means = by_seed.mean(0)
        reaches = bool(means.max() >= target)
        epoch = 1 + int((means >= target).argmax() if reaches else means.argmax())
        yield {
            "run": run._asdict(),
            "reaches": reaches,
            "epochs": epoch,
            "validation": percent(by_seed[:, epoch - 1]),
            "test": scored(run, epoch),
        }


def on_speech(neuron, merged):
    run = tuned_on_speech(neuron, merged)
    models = [speech.trained(each) for each in seeded(run)]
    shuffled = [speech.accuracy(model, "test", merged, shuffled=True) for model in models]
    return {
        "run": run._asdict(),
        "validation": percent([speech.validation_accuracy(each) for each in seeded(run)]),
        "test": percent([speech.accuracy(model, "test", merged) for model in models]),
        "shuffled": percent(shuffled),
    }


if __name__ == "__main__":
    keep_freed_memory()
    trainings = {pipeline: list(to_lifs_accuracy(pipeline)) for pipeline in EXAMPLES}
    save(
        "memory",
        series=trainings | {"speech": [on_speech(*side) for side in SPEECH_SIDES]},
        swap=table({pipeline: swapped(pipeline) for pipeline in EXAMPLES}),
        conversion=table({pipeline: conversion.column(pipeline) for pipeline in EXAMPLES}),
        defaults=table({pipeline: defaults(pipeline) for pipeline in EXAMPLES}),
    )
