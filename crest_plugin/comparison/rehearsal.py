"""A side's first steps, which tell how fast it trains and how much memory it needs."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from crest_plugin.comparison.clock import Clock
from crest_plugin.comparison.plan import Plan, Run
from crest_plugin.training.objective import Pick

_FEWEST_STEPS, _MOST_STEPS, _ENOUGH_SECONDS = 4, 20, 1.0
_COPIES_OF_WEIGHTS = 3  # with AdamW's two moments


class _EnoughSeen(Exception):
    """Ends ``fit`` without the validation that a polite stop would run."""


def rehearse(plan: Plan, run: Run) -> dict[str, Any]:
    """The seconds of a step, of the start and of a validation, and a step's peak memory.

    A compiled run that fails has only a ``failure``: there may be no C++ compiler.
    """
    rehearsal = _Rehearsal()
    try:
        with suppress(_EnoughSeen):
            plan.fitted(run, rehearsal, None)
    except Exception as error:
        if not run.compiled:
            raise
        return {"failure": str(error).partition("\n")[0]}
    return rehearsal.figures


class _Rehearsal(Clock):
    def on_train_start(self, trainer: Any, training: Any) -> None:
        super().on_train_start(trainer, training)
        if training.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
            self._held_before = torch.cuda.memory_allocated()  # the weights, and any kept frames

    def on_train_batch_end(self, trainer: Any, training: Any, *step: Any) -> None:
        if training.device.type == "cuda":
            torch.cuda.synchronize()
        super().on_train_batch_end(trainer, training)
        timed, is_slow = self.total("timed"), self.total("seconds") > _ENOUGH_SECONDS
        is_last = trainer.global_step == training.recipe.epochs * training.steps_per_epoch
        # The epoch's end would refuse it, though tuning may yet find a rate at which it trains.
        has_diverged = not step[0]["loss"].isfinite()
        if not (is_last or has_diverged or timed >= (_FEWEST_STEPS if is_slow else _MOST_STEPS)):
            return
        self.figures = {
            "step_seconds": self.step_seconds,
            "start_seconds": self.start_seconds,
            "steps_per_epoch": training.steps_per_epoch,
            "peak_memory_mb": self._peak_bytes(trainer, training, step[1]) / 1e6,
            "validation_seconds": _validation_seconds(training),
            "validation_samples": len(training.validation.samples),
        }
        raise _EnoughSeen

    def _peak_bytes(self, trainer: Any, training: Any, batch: Any) -> int:
        """Of the weights, the optimiser's state, and all tensors that a step makes."""
        weights = sum(weight.nbytes for weight in training.parameters())
        if training.device.type == "cuda":
            return torch.cuda.max_memory_allocated() - self._held_before + weights
        training.zero_grad()
        profiler = profile(activities=[ProfilerActivity.CPU], profile_memory=True)
        with _without_standard_error(), profiler:
            with trainer.precision_plugin.train_step_context():
                loss = training.training_step(batch)
            loss.backward()
            training.zero_grad()
            del loss
        with tempfile.TemporaryDirectory() as folder:
            profiler.export_chrome_trace(str(path := Path(folder, "trace.json")))
            events = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
        changes = sorted((e["ts"], e["args"]["Bytes"]) for e in events if e["name"] == "[memory]")
        held = np.cumsum([size for _, size in changes])
        return int(held.max(initial=0)) + _COPIES_OF_WEIGHTS * weights


@contextmanager
def _without_standard_error() -> Iterator[None]:
    """The profiler's C++ reports its start, its stop and the lack of a GPU, past ``logging``."""
    own = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(own, 2)
        os.close(own)


@torch.no_grad()
def _validation_seconds(training: Any) -> float:
    """Of all validation samples, judged by the first batch."""
    scoring, count = training.validation, len(training.validation.samples)
    indices = np.arange(min(count, scoring.batch_size, training.batch_size))
    batch = scoring.samples.batch(Pick.of(indices))
    training.eval()
    start = time.perf_counter()
    scoring.results(batch, lambda inputs: training.output(inputs.to(training.device)))
    return (time.perf_counter() - start) * count / len(indices)
