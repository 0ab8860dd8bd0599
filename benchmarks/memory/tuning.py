"""The one grid that every side is tuned on, by validation accuracy, and scores over seeds."""

import statistics

import numpy as np

from benchmarks.memory import speech
from benchmarks.memory.pipelines import EXAMPLES, GESTURE_NET, TUTORIAL, Run, curve

SEEDS = (0, 1, 2)
RATES = {TUTORIAL: (0.02, 0.005), GESTURE_NET: (0.001, 0.005)}
SPEECH_RATES = (0.01, 0.03)
# By G. An epoch at G = 15 is so short that it may take twice as many.
EPOCHS = {TUTORIAL: {1: 6, 5: 6, 15: 12}, GESTURE_NET: {1: 8, 5: 8, 15: 16}}


def seeded(run):
    return [run._replace(seed=seed) for seed in SEEDS]


def as_published(pipeline, neuron):
    """The run with the host's own steps and learning rate."""
    return Run(pipeline, neuron, 1, EXAMPLES[pipeline].LEARNING_RATE, EPOCHS[pipeline][1])


def tuned(pipeline, neurons, merged):
    """The neuron and rate that did best over the second half of the first seed's training."""
    epochs = EPOCHS[pipeline][merged]
    grid = [Run(pipeline, n, merged, rate, epochs) for n in neurons for rate in RATES[pipeline]]
    return max(grid, key=lambda run: np.mean(curve(run)[epochs // 2 :]))


def tuned_on_speech(neuron, merged):
    grid = [speech.Run(neuron, merged, rate) for rate in SPEECH_RATES]
    return max(grid, key=speech.validation_accuracy)


def standard_error(values):
    return statistics.stdev(values) / len(values) ** 0.5


def percent(fractions):
    """The mean and its standard error, in per cent."""
    return f"{100 * statistics.mean(fractions):.1f} ± {100 * standard_error(fractions):.1f}"
