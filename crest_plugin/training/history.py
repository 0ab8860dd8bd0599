"""Each epoch's figures, and the time that training took."""

import math
import time
from typing import Any

from lightning.pytorch import Callback

from crest_plugin.errors import InputError
from crest_plugin.models.trained import History as History


class Historian(Callback):
    """Adds a row to ``history`` each epoch. Checkpoints keep the rows.

    ``data_wait`` is the share of the training loop spent outside its steps: on reading,
    augmenting and moving batches.
    """

    def __init__(self, print_epochs: bool) -> None:
        self.history: History = []
        self.print_epochs = print_epochs

    def on_train_start(self, *_: Any) -> None:
        self.started = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)

    def on_train_epoch_start(self, *_: Any) -> None:
        self.epoch_started = self.step_ended = time.perf_counter()
        self.waited = 0.0

    def on_train_batch_start(self, *_: Any) -> None:
        self.waited += time.perf_counter() - self.step_ended

    def on_train_batch_end(self, *_: Any) -> None:
        self.step_ended = time.perf_counter()

    def on_train_epoch_end(self, trainer: Any, training: Any) -> None:
        epoch, loss = len(self.history) + 1, training.mean_loss()
        if not math.isfinite(loss):
            raise InputError(f"the loss is not finite in epoch {epoch}; lower learning_rate")
        scores = {"loss": loss, **training.validation_scores()}
        training.log_dict(scores, prog_bar=True, logger=bool(trainer.loggers))
        seconds = time.perf_counter() - self.started
        data_wait = self.waited / max(self.step_ended - self.epoch_started, 1e-9)
        self.history.append({"epoch": epoch, "seconds": seconds, **scores, "data_wait": data_wait})
        if self.print_epochs and trainer.is_global_zero:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in scores.items())
            print(f"Epoch {epoch} of {trainer.max_epochs}: {figures}, {seconds:.0f} s", flush=True)

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history = state_dict["history"]
