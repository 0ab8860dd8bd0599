"""Classification as a Lightning task."""

import time
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics.classification import MulticlassAccuracy

from crest_plugin.training.recipe import Recipe
from crest_plugin.transforms.augment import random_affine

_WARM_UP_SHARE = 0.15


class Classification(LightningModule):
    """Cross-entropy with AdamW on a one-cycle schedule. ``history`` gains a row each epoch."""

    def __init__(self, model: nn.Module, recipe: Recipe, num_classes: int) -> None:
        super().__init__()
        self.model = model.to(memory_format=torch.channels_last)
        self.recipe = recipe
        # Only training is compiled: evaluation is too short to repay its own graphs.
        self.training_forward = torch.compile(model.forward) if recipe.compile else model.forward
        self.accuracy = MulticlassAccuracy(num_classes, average="micro")
        self.history: list[dict[str, float]] = []

    def on_fit_start(self) -> None:
        self.started = time.perf_counter()

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        frames, labels = batch
        if self.recipe.augment:
            frames = random_affine(frames, **dict(self.recipe.augment))
        scores = self.training_forward(frames.contiguous(memory_format=torch.channels_last))
        smoothing = self.recipe.label_smoothing
        loss = nn.functional.cross_entropy(scores, labels, label_smoothing=smoothing)
        self.log("loss", loss, on_step=False, on_epoch=True, prog_bar=True, batch_size=len(labels))
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        frames, labels = batch
        self.accuracy.update(self.model(frames), labels)
        self.log("val_accuracy", self.accuracy, prog_bar=True, batch_size=len(labels))

    def on_train_epoch_end(self) -> None:
        metrics = {name: float(value) for name, value in self.trainer.callback_metrics.items()}
        epoch, seconds = self.current_epoch + 1, time.perf_counter() - self.started
        if not self.trainer.callback_metrics["loss"].isfinite():
            raise ValueError(f"the loss is not finite in epoch {epoch}; lower learning_rate")
        self.history.append({"epoch": epoch, "seconds": seconds, **metrics})

    def configure_optimizers(self) -> Any:
        rate, decay = self.recipe.learning_rate, self.recipe.weight_decay
        optimizer = torch.optim.AdamW(self.parameters(), rate, weight_decay=decay, fused=True)
        steps = int(self.trainer.estimated_stepping_batches)
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, rate, total_steps=steps, pct_start=_WARM_UP_SHARE
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
