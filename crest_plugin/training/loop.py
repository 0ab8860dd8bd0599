"""What classification, detection and segmentation share as Lightning tasks."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.utils.data import Dataset

from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.storage.model_file import Card
from crest_plugin.training.cuda_graph import graphed
from crest_plugin.training.hardware import layout_for
from crest_plugin.training.history import History
from crest_plugin.training.optimisation import optimiser_and_schedule
from crest_plugin.training.recipe import Recipe

Batch = tuple[Any, ...]


class Task(LightningModule):
    """A subclass says what its samples, its loss and its scores are."""

    settings: ClassVar[tuple[str, ...]]  # the recipe's keys that only some tasks take

    def __init__(self, recipe: Recipe, card: Card) -> None:
        super().__init__()
        self.model: Any = card.build()
        self.recipe, self.card = recipe, card
        self.losses: list[Tensor] = []

    @classmethod
    def card_for(cls, recipe: Recipe, dataset: Any) -> Card:
        """The card of the model that ``recipe`` trains on ``dataset``."""
        recipe.refuse_all_but(cls.settings)
        try:
            card = Card(
                classes=dataset.classes,
                dataset=recipe.dataset,
                validation_share=recipe.validation_share,
                trained_on=dataset.fingerprint(),
                **cls._fitted(recipe, dataset),
            )
            cls(recipe, card)
        except TypeError as error:
            raise InputError(
                f"in the recipe's [model], [mestor], [features] or [loss]: {error}"
            ) from error
        return card

    @classmethod
    def _fitted(cls, recipe: Recipe, dataset: Any) -> dict[str, Any]:
        """The card's settings of the network and its input, completed from the data."""
        mestor = dict(recipe.mestor)
        if "sensor_size" not in mestor:
            mestor["sensor_size"] = dataset.sensor_size
        elif mestor["sensor_size"] == "own":  # TOML has no None
            mestor["sensor_size"] = None
        transform = MESTOR(**mestor)
        sizes = {"in_channels": transform.n_channels, "num_classes": len(dataset.classes)}
        return {"network": {**recipe.model, **sizes}, "mestor": asdict(transform)}

    @staticmethod
    def parts(recipe: Recipe, card: Card, dataset: Any, root: Path | None) -> tuple[Any, Any]:
        """The training and the validation samples, given the training split and its folder."""
        raise NotImplementedError

    def picked(self, samples: Any, is_training: bool) -> tuple[Dataset, bool]:
        """What turns a ``Pick`` of ``samples`` into a batch, and whether that needs workers."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> Tensor:
        """The loss of a training batch."""
        raise NotImplementedError

    def validation_scores(self) -> dict[str, float]:
        """The scores of the validation steps since the last call, over all processes."""
        raise NotImplementedError

    def final_card(self, history: History) -> Card:
        """The card, with whatever was chosen on validation data."""
        return self.card

    def setup(self, stage: str) -> None:
        self.layout = layout_for(self.trainer.strategy.root_device, self.trainer.precision)
        self.model.to(memory_format=self.layout)
        self._fastest_forward: Any = None

    def on_train_epoch_start(self) -> None:
        # A flat region sits on one level, so any drift of the statistics moves all of it at once.
        # With them fixed, the last epochs fit the very function that is used afterwards.
        done = self.global_step // self.trainer.datamodule.steps_per_epoch  # type: ignore[attr-defined]
        if self.recipe.epochs - done <= self.recipe.frozen_norm_epochs and self.model.training:
            self.model.eval()
            self._fastest_forward = None

    def training_step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch)
        self.losses.append(loss.detach())
        return loss

    def training_forward(self, frames: Tensor) -> Tensor:
        """The model, compiled or graphed. Evaluation is too short to repay graphs of its own."""
        if not self._fastest_forward:
            forward = (
                torch.compile(self.model.forward) if self.recipe.compile else self.model.forward
            )
            is_one_gpu = frames.is_cuda and self.trainer.world_size == 1
            self._fastest_forward = graphed(forward, self.model, frames) if is_one_gpu else forward
        return self._fastest_forward(frames)

    def epoch_scores(self) -> dict[str, float]:
        """The epoch's figures over all processes, each of which must ask."""
        loss = self.trainer.strategy.reduce(torch.stack(self.losses).float().mean())
        self.losses.clear()
        scores = self.validation_scores()
        return {"loss": float(loss), **{f"val_{name}": scores[name] for name in scores}}

    def configure_optimizers(self) -> Any:
        # Lightning's own estimate would start the loader before a checkpoint's step is restored.
        steps = self.recipe.epochs * self.trainer.datamodule.steps_per_epoch  # type: ignore[attr-defined]
        optimizer, schedule = optimiser_and_schedule(self.model, self.recipe, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
