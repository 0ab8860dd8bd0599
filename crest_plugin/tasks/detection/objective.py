"""Detection as a Lightning task."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.splits import evenly
from crest_plugin.datasets.table import training_and_validation
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.storage.model_file import Card
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.detection.anchors import PER_LEVEL, fit_anchors
from crest_plugin.tasks.detection.augment import BoxAugmentation
from crest_plugin.tasks.detection.loss import yolo_loss
from crest_plugin.tasks.detection.network import LEVELS
from crest_plugin.tasks.detection.prediction import frame_scale, sensor_boxes
from crest_plugin.tasks.detection.samples import Windows
from crest_plugin.tasks.detection.scores import box_scores
from crest_plugin.tasks.detection.st_iou import STIoULoss
from crest_plugin.training.hardware import full_precision
from crest_plugin.training.history import History
from crest_plugin.training.loop import Batch, Task
from crest_plugin.training.recipe import Recipe, settings_of


class Detection(Task):
    """Training by the YOLO loss with ST-IoU, and mAP in float32."""

    settings = (
        *("mestor", "loss", "validation_samples", "recall_weight", *settings_of(BoxAugmentation)),
        *("augment.drop", "augment.noise", "augment.swap_polarity"),  # those that move no box
    )

    def __init__(self, recipe: Recipe, card: Card) -> None:
        super().__init__(recipe, card)
        self.box_loss = STIoULoss("none", **recipe.loss)
        if self.box_loss.a and "ST" not in card.mestor["channels"]:
            raise InputError("ST-IoU needs MESTOR's ST channel; for CIoU set loss.a=0 and loss.b=1")
        self.found: dict[int, np.ndarray] = {}

    @classmethod
    def _fitted(cls, recipe: Recipe, dataset: BoxDataset) -> dict[str, Any]:
        fitted = super()._fitted(recipe, dataset)
        network, mestor = fitted["network"], fitted["mestor"]
        if mestor["sensor_size"] is None:
            raise InputError("a detector needs one mestor.sensor_size for all samples")
        mestor["duration"] = mestor["duration"] or dataset.duration
        boxes = np.concatenate(dataset.targets)
        if not len(boxes):
            raise InputError(f"{dataset.location_on_system} has no boxes to train on")
        if "anchors" not in network:
            sizes = np.column_stack([boxes["w"], boxes["h"]]) * frame_scale(MESTOR(**mestor))
            network["anchors"] = fit_anchors(sizes, PER_LEVEL * len(network.get("levels", LEVELS)))
        return fitted | {"prediction": {"period": dataset.period}}

    @staticmethod
    def parts(
        recipe: Recipe, card: Card, dataset: BoxDataset, root: Path | None
    ) -> tuple[Windows, Windows]:
        assert root is not None
        rows, other, held = training_and_validation(card, dataset, root)
        rows = evenly(rows, round(len(rows) * recipe.training_share))
        transform = MESTOR(**card.mestor)
        changes = map(recipe.augmentation, (EventAugmentation, BoxAugmentation))
        training = Windows(dataset, transform, rows, *changes)
        validation = Windows(other, transform, evenly(held, recipe.validation_samples))
        box_scores(validation, [other.targets[row] for row in validation.rows])  # fails early
        return training.keep_if_small(), validation.keep_if_small()

    def picked(self, samples: Windows, is_training: bool) -> tuple[Dataset, bool]:
        if not is_training:
            self.validation = samples
        return _Picked(samples, self.layout), True

    def loss(self, batch: Batch) -> Tensor:
        frames, targets, _ = batch
        grid = self.model.grid(frames.shape[2:], frames.device)
        return yolo_loss(self.training_forward(frames), grid, targets, frames[:, 0], self.box_loss)

    def validation_step(self, batch: Batch) -> None:
        frames, _, indices = batch
        if len(indices):  # the last batch may be too small to reach every process
            with full_precision(self.device):
                found = sensor_boxes(self.model, self.model(frames))
            self.found.update(zip(indices.tolist(), found, strict=True))

    def validation_scores(self) -> dict[str, float]:
        parts: list[Any] = [self.found] * self.trainer.world_size
        if len(parts) > 1:
            torch.distributed.all_gather_object(parts, self.found)
        found, self.found = {index: boxes for part in parts for index, boxes in part.items()}, {}
        in_order = [found[index] for index in range(len(found))]
        scores = box_scores(self.validation, in_order, beta=self.recipe.recall_weight)
        return {name: scores[name] for name in ("map", "map50", "confidence")}

    def final_card(self, history: History) -> Card:
        chosen = {"confidence": history[-1]["val_confidence"]}
        return replace(self.card, prediction=self.card.prediction | chosen)


@dataclass(frozen=True)
class _Picked(Dataset):
    """Frames, their boxes and their indices."""

    samples: Windows
    layout: torch.memory_format

    def __getitem__(self, pick: Any) -> tuple[Tensor, Tensor, Tensor]:
        indices, seeds, _ = pick
        frames, targets = self.samples.take(indices, seeds)
        return frames.contiguous(memory_format=self.layout), targets, torch.from_numpy(indices)
