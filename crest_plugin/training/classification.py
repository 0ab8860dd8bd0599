"""Classification as a Lightning task."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn
from torchmetrics.classification import MulticlassAccuracy

from crest_plugin.training.cuda_graph import graphed
from crest_plugin.training.hardware import full_precision, layout_for
from crest_plugin.training.optimisation import optimiser_and_schedule
from crest_plugin.training.recipe import Recipe

Batch = tuple[Tensor, ...]


class Classification(LightningModule):
    """Training by cross-entropy, and accuracy in float32."""

    def __init__(self, model: nn.Module, recipe: Recipe, num_classes: int) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        self.accuracy = MulticlassAccuracy(num_classes, average="micro", validate_args=False)
        self.losses: list[Tensor] = []

    def setup(self, stage: str) -> None:
        layout = layout_for(self.trainer.strategy.root_device, self.trainer.precision)
        self.model.to(memory_format=layout)
        self.training_forward: Any = None

    def training_step(self, batch: Batch) -> Tensor:
        frames, targets = batch
        self.training_forward = self.training_forward or self._fastest_forward(frames)
        scores, smoothing = self.training_forward(frames), self.recipe.label_smoothing
        loss = nn.functional.cross_entropy(scores, targets, label_smoothing=smoothing)
        self.losses.append(loss.detach())
        return loss

    def validation_step(self, batch: Batch) -> None:
        frames, labels = batch
        if len(labels):  # the last batch may be too small to reach every process
            with full_precision(self.device):
                self.accuracy.update(self.model(frames), labels)

    def epoch_scores(self) -> dict[str, float]:
        """The epoch's figures over all processes, each of which must ask."""
        loss = self.trainer.strategy.reduce(torch.stack(self.losses).float().mean())
        scores = {"loss": float(loss), "val_accuracy": float(self.accuracy.compute())}
        self.losses.clear()
        self.accuracy.reset()
        return scores

    def configure_optimizers(self) -> Any:
        # Lightning's own estimate would start the loader before a checkpoint's step is restored.
        steps = self.recipe.epochs * self.trainer.datamodule.steps_per_epoch  # type: ignore[attr-defined]
        optimizer, schedule = optimiser_and_schedule(self.model, self.recipe, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _fastest_forward(self, frames: Tensor) -> Any:
        """For training only: evaluation is too short to repay its own graphs."""
        forward = torch.compile(self.model.forward) if self.recipe.compile else self.model.forward
        if frames.is_cuda and self.trainer.world_size == 1:
            return graphed(forward, self.model, frames)
        return forward
