"""BatchNorm's statistics after a run too short for its running averages to catch up."""

from collections import deque
from contextlib import ExitStack
from typing import Any

import torch
from lightning.pytorch import Callback

from crest_plugin.training.shared_norm import batch_norms

_SHORT = 200  # steps
_BATCHES = 8


class FreshNorms(Callback):
    """After a short run's last step, measures the statistics anew on its last batches."""

    def on_train_epoch_start(self, *_: Any) -> None:
        self.batches: deque[Any] = deque(maxlen=_BATCHES)

    def on_train_batch_end(self, trainer: Any, training: Any, _: Any, batch: Any, *__: Any) -> None:
        steps = training.recipe.epochs * training.steps_per_epoch
        if steps > _SHORT:
            return
        self.batches.append(batch[1])
        if trainer.global_step != steps:
            return
        norms = [norm for norm in batch_norms(training.model) if norm.training]
        with ExitStack() as undo, torch.no_grad():
            for norm in norms:
                undo.callback(setattr, norm, "momentum", norm.momentum)
            for count, kept in enumerate(self.batches if norms else (), start=1):
                for norm in norms:
                    norm.momentum = 1 / count  # which gives the plain mean
                training.objective.loss(kept, training.model)
