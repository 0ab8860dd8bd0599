"""Classification as a Lightning task."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot
from torch.utils.data import Dataset
from torchmetrics.classification import MulticlassAccuracy

from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.splits import evenly, hold_out, thin
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.storage.model_file import Card
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.classification.augment import FrameAugmentation
from crest_plugin.tasks.frames import AugmentedEvents, Frames, preprocess
from crest_plugin.training.hardware import full_precision
from crest_plugin.training.loop import Batch, Task
from crest_plugin.training.recipe import Recipe, settings_of

Samples = Frames | AugmentedEvents
_SAMPLES_TIMED = 32  # to learn how long a window `crest predict` should slide


class Classification(Task):
    """Training by cross-entropy, and accuracy in float32."""

    settings = ("mestor", "label_smoothing", *settings_of(FrameAugmentation, EventAugmentation))

    def __init__(self, recipe: Recipe, card: Card) -> None:
        if len(card.classes) < 2:
            raise InputError(
                f"the data holds the one class {card.classes[0]!r}; "
                "give the folder whose subfolders are the classes"
            )
        super().__init__(recipe, card)
        self.accuracy = MulticlassAccuracy(len(card.classes), average="micro", validate_args=False)

    @classmethod
    def _fitted(cls, recipe: Recipe, dataset: EventDataset) -> dict[str, Any]:
        fitted = super()._fitted(recipe, dataset)
        times = (
            dataset.events(row)["t"] for row in evenly(np.arange(len(dataset)), _SAMPLES_TIMED)
        )
        longest = max((int(t.max() - t.min()) + 1 for t in times if len(t)), default=None)
        period = fitted["mestor"]["duration"] or longest
        return fitted | {"prediction": {"period": period and 1000 * math.ceil(period / 1000)}}

    @staticmethod
    def parts(
        recipe: Recipe, card: Card, dataset: EventDataset, root: Path | None = None
    ) -> tuple[Samples, Frames]:
        rows, held = hold_out(dataset.targets, recipe.validation_share)
        rows = rows[thin([dataset.targets[row] for row in rows], recipe.training_share)]
        transform = MESTOR(**card.mestor)
        validation = preprocess(dataset, transform, held)
        if augmentation := recipe.augmentation(EventAugmentation):
            return AugmentedEvents(dataset, transform, rows, augmentation), validation
        return preprocess(dataset, transform, rows), validation

    def picked(self, samples: Samples, is_training: bool) -> tuple[Dataset, bool]:
        device, needs_workers = self.trainer.strategy.root_device, True
        if isinstance(samples, Frames):
            samples = samples.near(device)
            needs_workers = device.type != "cpu" and not isinstance(samples.frames, Tensor)
        augmentation = self.recipe.augmentation(FrameAugmentation) if is_training else None
        return _Picked(samples, augmentation, len(self.card.classes), self.layout), needs_workers

    def loss(self, batch: Batch) -> Tensor:
        frames, targets = batch
        scores = self.training_forward(frames)
        return cross_entropy(scores, targets, label_smoothing=self.recipe.label_smoothing)

    def validation_step(self, batch: Batch) -> None:
        frames, labels = batch
        if len(labels):  # the last batch may be too small to reach every process
            with full_precision(self.device):
                self.accuracy.update(self.model(frames), labels)

    def validation_scores(self) -> dict[str, float]:
        accuracy = float(self.accuracy.compute())
        self.accuracy.reset()
        return {"accuracy": accuracy}


@dataclass(frozen=True)
class _Picked(Dataset):
    """Frames, and labels or class shares."""

    samples: Samples
    augmentation: FrameAugmentation | None
    classes: int
    layout: torch.memory_format

    def __getitem__(self, pick: Any) -> tuple[Tensor, Tensor]:
        rows, seeds, draws = pick
        frames = self.samples.take(rows, seeds)
        targets, draws = (
            torch.from_numpy(array).to(frames.device, non_blocking=True)
            for array in (self.samples.labels[rows], draws)
        )
        if self.augmentation:
            frames, targets = self.augmentation(
                frames, one_hot(targets, self.classes).float(), draws
            )
        return frames.contiguous(memory_format=self.layout), targets
