"""Timing the steps of a training run."""

import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from lightning.pytorch import Callback

_STARTING_STEPS = 2  # which compile, capture a graph and claim memory


class Clock(Callback):
    """Times each step with its wait for data. Validation and checkpoints are left out.

    A run on one CPU thread is timed by its CPU time, which runs beside it cannot stretch.

    Attributes:
        epochs: The seconds and the number of each epoch's timed steps, and of all its steps.
        start_seconds: What the steps took that start the run, or its epochs with frozen norms.
        hardware: Where the run is timed, in words.
    """

    def __init__(self) -> None:
        self.epochs: list[dict[str, float]] = []
        self.start_seconds, self.hardware = 0.0, ""
        self.now: Callable[[], float] = time.perf_counter

    def on_train_start(self, trainer: Any, training: Any) -> None:
        self._starting, threads = _STARTING_STEPS, torch.get_num_threads()
        self.hardware = f"{threads} CPU threads"
        if training.device.type == "cuda":
            self.hardware = torch.cuda.get_device_name(training.device)
        elif threads == 1:
            self.hardware = "1 CPU thread"
            if not trainer.train_dataloader.num_workers:
                self.now = time.process_time

    def on_train_epoch_start(self, trainer: Any, training: Any) -> None:
        if len(self.epochs) == training.recipe.epochs - training.recipe.frozen_norm_epochs:
            self._starting = _STARTING_STEPS
        self.epochs.append({"seconds": 0.0, "timed": 0, "steps": 0})
        self._last = self.now()

    def on_train_batch_end(self, trainer: Any, training: Any, *_: Any) -> None:
        if training.device.type == "cuda" and (self._starting or trainer.is_last_batch):
            torch.cuda.synchronize(training.device)
        epoch, earlier, self._last = self.epochs[-1], self._last, self.now()
        epoch["steps"] += 1
        if self._starting:
            self._starting -= 1
            self.start_seconds += self._last - earlier
        else:
            epoch["timed"] += 1
            epoch["seconds"] += self._last - earlier

    def total(self, key: str) -> float:
        """Over all epochs."""
        return sum(epoch[key] for epoch in self.epochs)

    @property
    def step_seconds(self) -> float:
        """The mean of the timed steps, if the run was long enough to have any."""
        if not self.total("timed"):
            return self.start_seconds / self.total("steps")
        return self.total("seconds") / self.total("timed")

    def seconds_by_epoch(self) -> list[float]:
        """From the start to each epoch's end. A starting step counts as an average one."""
        step = self.step_seconds
        own = (row["seconds"] + (row["steps"] - row["timed"]) * step for row in self.epochs)
        return list(accumulate(own))

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self.epochs, "start_seconds": self.start_seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.epochs, self.start_seconds = state_dict["epochs"], state_dict["start_seconds"]
