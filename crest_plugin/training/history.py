"""Each epoch's figures, and the time that training took."""

import math
import time
from typing import Any

from lightning.pytorch import Callback

from crest_plugin.errors import InputError
from crest_plugin.models.trained import History as History


class DivergenceError(InputError):
    """Training has left the finite numbers."""


class Historian(Callback):
    """Adds a row to ``history`` each epoch. Checkpoints keep the rows.

    ``data_wait`` is the share of the training loop spent outside its steps: on reading,
    augmenting and moving batches.
    """

    def __init__(self, print_epochs: bool, has_listeners: bool) -> None:
        self.history: History = []
        self.print_epochs, self.has_listeners = print_epochs, has_listeners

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
        # No later loss would show that the very last step diverged.
        weights = training.parameters() if epoch == trainer.max_epochs else ()
        learnt = (weight for weight in weights if weight.requires_grad)
        if not (math.isfinite(loss) and all(weight.isfinite().all() for weight in learnt)):
            raise DivergenceError(
                f"the loss or a weight is not finite in epoch {epoch}; lower learning_rate"
            )
        scores = {"loss": loss, **training.validation_scores()}
        if self.has_listeners:  # a logger, a bar or a user's callback; it takes milliseconds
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
