"""From each side's runs to its figures, and the notes that a reader needs beside them."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from crest_plugin.comparison import intervals
from crest_plugin.comparison.intervals import Measured
from crest_plugin.comparison.own_networks import OwnNetwork
from crest_plugin.comparison.report import Comparison
from crest_plugin.comparison.stages import Outcome, Stages
from crest_plugin.tasks.table import task_named

_ROUNDING = 1e-9  # by which means over seeds may differ though they are equal


def summarised(
    stages: Stages, outcomes: Sequence[Outcome], baseline: str, keeps_runs: bool
) -> Comparison:
    """The report. Its models can be loaded if it ``keeps_runs``."""
    score = task_named(stages.plan.task).main_score
    measured = {outcome.side.label: _measured(outcome, score) for outcome in outcomes}
    curves = {o.side.label: np.mean([run["curve"] for run in o.trainings], 0) for o in outcomes}
    goals = {
        "common": min(curve[:, 1].max() for curve in curves.values()),
        "baseline": curves[baseline][:, 1].max(),
    }
    results = {}
    for outcome in outcomes:
        label = outcome.side.label
        results[label] = {
            **_mean([test["scores"] for test in outcome.tests]),
            **_certainty(measured[label], measured[baseline], label == baseline),
            **_times(curves[label], goals),
            **_execution(outcome),
            "neuron": outcome.side.kind,
            "steps": stages.plan.steps(outcome.side),
            "changes": outcome.side.changes,
            "settings": outcome.search.best,
            "trials": [{"settings": own, "score": found} for own, found in outcome.search.trials],
        }
    runs = {outcome.side.label: outcome.runs for outcome in outcomes} if keeps_runs else {}
    notes = [*_method(stages, results[baseline]), *_caveats(stages, results)]
    return Comparison(results, score, baseline, notes, measured, stages.plan, runs)


def _measured(outcome: Outcome, score: str) -> Measured:
    scores = np.array([test["scores"][score] for test in outcome.tests])
    without_block = np.array([test["without_block"] for test in outcome.tests])
    return Measured(scores, without_block, outcome.tests[0]["scores"]["samples"])


def _mean(figures: list[Any]) -> Any:
    """Over seeds, of each number in dicts and lists that are alike."""
    first = figures[0]
    if all(own == first for own in figures):
        return first
    if isinstance(first, dict):
        return {key: _mean([own[key] for own in figures if key in own]) for key in first}
    if isinstance(first, list):
        return [_mean(list(entries)) for entries in zip(*figures, strict=True)]
    return fmean(figures) if isinstance(first, int | float) else first


def _certainty(side: Measured, baseline: Measured, is_baseline: bool) -> dict[str, Any]:
    difference = float(side.scores.mean() - baseline.scores.mean())
    return {
        "margin": intervals.margin(side),
        "seed_scores": side.scores.tolist(),
        "difference": difference,
        "difference_margin": 0.0 if is_baseline else intervals.margin_of_difference(side, baseline),
        "verdict": "baseline" if is_baseline else intervals.verdict(side, baseline),
    }


def _times(curve: np.ndarray, goals: dict[str, float]) -> dict[str, Any]:
    """``curve`` is ``[epochs, 2]``: seconds and validation scores, as means over seeds."""
    figures: dict[str, Any] = {"train_seconds": curve[-1, 0].item()}
    for name, goal in goals.items():
        reached = curve[curve[:, 1] >= goal - _ROUNDING, 0]
        figures[f"{name}_score"] = float(goal)
        figures[f"seconds_to_{name}_score"] = reached[0].item() if len(reached) else None
    return figures | {"validation_score": curve[-1, 1].item(), "curve": curve.tolist()}


def _execution(outcome: Outcome) -> dict[str, Any]:
    return {
        "start_seconds": max(run["start_seconds"] for run in outcome.trainings),
        "peak_memory_mb": (outcome.compiled or outcome.eager)["peak_memory_mb"],
        "inference_ms": outcome.inference_ms,
        "compiled": bool(outcome.compiled),
        "hardware": " and ".join(sorted({run["hardware"] for run in outcome.trainings})),
    }


def _method(stages: Stages, figures: dict[str, Any]) -> list[str]:
    plan, seeds = stages.plan, _counted(stages.seeds, "seed")
    origin = " held out from the folder" if plan.splits.is_held_out else ""
    tuning = "No side was tuned."
    if stages.trials:
        epochs = _counted(stages.trial_epochs or plan.recipe.epochs, "epoch")
        tuning = f"Each side had {_counted(stages.trials, 'trial')} of {epochs} on validation data."
    return [
        f"Scores are of {figures['samples']:,} test samples{origin}, on real spikes, with a 95% "
        f"interval over samples and {seeds}.",
        f"{tuning} Final runs have {_counted(plan.recipe.epochs, 'epoch')}.",
        f"Times are on {figures['hardware']}, without validation and compiling. A time to a score "
        "is on validation data.",
        "Energy is a sample's, estimated from operation counts. The first layer includes the "
        "input's coding.",
    ]


def _caveats(stages: Stages, results: dict[str, dict[str, Any]]) -> list[str]:
    notes, own = [], stages.plan.own
    if any(figures["split"] == "train" for figures in results.values()):
        notes.append("THE TEST SAMPLES WERE ALSO GIVEN FOR TRAINING, so these scores are no test.")
    if stages.validates_on_test:
        notes.append(
            "THE TEST SAMPLES WERE ALSO GIVEN FOR VALIDATION, so choices were made on them."
        )
    if not all(outcome.has_tried_compiling for outcome in stages.outcomes.values()):
        notes.append(
            "Not every side tried torch.compile, which speeds up LIF; compile=true makes them."
        )
    if stages.seeds == 1:
        notes.append("One seed does not show how runs vary, so no side can be called better.")
    if own:
        notes += _of_own_network(own)
    trainings = [run for outcome in stages.outcomes.values() for run in outcome.trainings]
    if len({run["hardware"] for run in trainings}) > 1:
        notes.append("The runs were made on different hardware, so their times do not compare.")
    for label, figures in results.items():
        settings = ", ".join(f"{name} {value:.3g}" for name, value in figures["settings"].items())
        facts = [f"{label}: steps {figures['steps']}, {settings}"]
        facts.append("compiled" if figures["compiled"] else "eager")
        if figures["changes"]:
            facts.append(f"with {figures['changes']}")
        if diverged := stages.seeds - len(figures["seed_scores"]):
            facts.append(f"left out, since they diverged: {_counted(diverged, 'seed')}")
        notes.append("; ".join(facts) + ".")
    return notes


def _of_own_network(own: OwnNetwork) -> list[str]:
    notes = []
    if own.readout:
        notes.append("The network's last neuron was left out on every side, so none clips a score.")
    if own.feeding and not own.feeding.repeats:
        notes.append(
            "The frames or the network's own loop set the time steps, so every side runs at each "
            "of them, and steps is not LIF's T."
        )
    elif own.feeding and not own.first:
        notes.append(
            "The network's first layer runs again at each time step of a still frame, which adds "
            "to LIF's time and energy."
        )
    return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
