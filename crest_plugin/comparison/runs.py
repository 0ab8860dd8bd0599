"""Training one run, and scoring it. Each gives plain values, which are kept for a restart."""

import time
from contextlib import suppress
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crest_plugin.comparison.clock import Clock
from crest_plugin.comparison.intervals import blocks_of
from crest_plugin.comparison.plan import Plan, Run
from crest_plugin.conversion.convert import convert
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.model_file import load
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Subset
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.history import DivergenceError
from crest_plugin.training.objective import Pick
from crest_plugin.workflows.inference import inferring
from crest_plugin.workflows.preparation import Preparation
from crest_plugin.workflows.scored_samples import samples_to_score
from crest_plugin.workflows.scoring import results_and_costs

_CALIBRATION_SAMPLES = 256
_TIMED_SAMPLES, _TIMED_CALLS = 64, 5


def train(plan: Plan, run: Run) -> dict[str, Any]:
    """The ``curve`` of ``[seconds, validation score]`` by epoch, which is empty if it diverged."""
    clock = Clock()
    try:
        model = plan.fitted(run, clock, plan.folder_of(run))
    except DivergenceError:
        return {"curve": []}
    scores = [_main_score(model, epoch, "val_") for epoch in model.history]
    return {
        "curve": list(zip(clock.seconds_by_epoch(), scores, strict=True)),
        "start_seconds": clock.start_seconds,
        "hardware": clock.hardware,
    }


def validate_converted(plan: Plan, run: Run) -> dict[str, Any]:
    """The validation score after conversion, and the seconds that converting took."""
    preparation, model = _trained(plan, run)
    training, validation = preparation.subsets(model)
    assert validation
    start = time.perf_counter()
    model = _converted(model, training, plan.steps(run.side))
    seconds = time.perf_counter() - start
    scoring = preparation.task.validation(model, validation, preparation.recipe)
    results, _ = results_and_costs(model, scoring, spiking=False)
    return {"seconds": seconds, "score": _main_score(model, scoring.scores(results))}


def score(plan: Plan, run: Run) -> dict[str, Any]:
    """``evaluate``'s scores on real spikes, and the main one without each block of the samples."""
    model = model_of(plan, run)
    task = task_named(model.task)
    split, subset = samples_to_score(model, plan.splits.test, "test", {})
    scoring = task.scoring(model, subset)
    results, costs = results_and_costs(model, scoring, spiking=True)
    blocks, without_block = blocks_of(np.take(task.strata(subset.dataset), subset.rows)), []
    for block in np.unique(blocks) if np.ptp(blocks) else ():
        kept = np.flatnonzero(blocks != block)
        others = task.scoring(model, Subset(subset.dataset, subset.rows[kept]))
        without_block.append(_main_score(model, others.scores([results[row] for row in kept])))
    scores = {"split": split, "samples": len(subset.rows), **scoring.scores(results), **costs}
    return {"scores": scores, "without_block": without_block}


def time_inference(plan: Plan, run: Run) -> dict[str, Any]:
    """The milliseconds a sample, in a batch of validation samples, by the faster execution."""
    preparation, model = _trained(plan, run)
    training, validation = preparation.subsets(model)
    if run.side.converts:
        model = _converted(model, training, plan.steps(run.side))
    batches, samples = _inputs(model, validation or training, _TIMED_SAMPLES)

    def seconds() -> float:
        start = time.perf_counter()
        for batch in batches:
            preparation.task.output(model, batch).cpu()  # which waits for a GPU
        return time.perf_counter() - start

    with inferring(model):
        taken = [median(seconds() for _ in range(_TIMED_CALLS))]
        if run.compiled:
            torch.compiler.reset()
            model.network.compile()
            with suppress(RuntimeError):  # then the eager time stands
                taken.append(median(seconds() for _ in range(_TIMED_CALLS)))
    return {"inference_ms": 1e3 * min(taken) / samples}


def model_of(plan: Plan, run: Run) -> TrainedModel:
    """The finished run's model as it is scored."""
    preparation, model = _trained(plan, run)
    if not run.side.converts:
        return model
    return _converted(model, preparation.subsets(model)[0], plan.steps(run.side))


def _trained(plan: Plan, run: Run) -> tuple[Preparation, TrainedModel]:
    preparation, untrained = plan.prepared(run)
    network = untrained.network if plan.own else None
    model = load(plan.folder_of(run), network, transform=untrained.transform)
    return preparation, model.to(Hardware(plan.accelerator).device)


def _converted(model: TrainedModel, training: Subset, steps: int) -> TrainedModel:
    """With few-spikes neurons for its ReLUs, whose ranges are fitted to training samples."""
    calls: list[tuple[Any, ...]] = []
    with model.network.register_forward_pre_hook(lambda _, arguments: calls.append(arguments)):
        _inputs(model, training, _CALIBRATION_SAMPLES)
    converted = convert(model, calls, steps=steps, readout=())
    assert isinstance(converted, TrainedModel)
    return converted


def _inputs(model: TrainedModel, subset: Subset, most: int) -> tuple[list[Tensor], int]:
    """The inputs that scoring makes of one batch of evenly spaced samples, and their number."""
    task, inputs = task_named(model.task), []
    rows = evenly(subset.rows, min(most, task.scoring(model, subset).batch_size))
    scoring, device = task.scoring(model, subset._replace(rows=rows)), device_of(model)

    def output(batch: Tensor) -> Tensor:
        inputs.append(batch.to(device))
        return task.output(model, inputs[-1])

    with inferring(model):
        scoring.results(scoring.samples.batch(Pick.of(np.arange(len(rows)))), output)
    return inputs, len(rows)


def _main_score(model: TrainedModel, scores: dict[str, Any], prefix: str = "") -> float:
    name = task_named(model.task).main_score
    if prefix + name not in scores:
        raise InputError(f"the task {model.task} has no {name}; name its score in main_score")
    return float(scores[prefix + name])
