"""Per-event segmentation as a Lightning task."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import Dataset

from crest_plugin.datasets.evuav import EVUAV
from crest_plugin.datasets.splits import evenly
from crest_plugin.datasets.table import training_and_validation
from crest_plugin.errors import InputError
from crest_plugin.metrics import EventScores
from crest_plugin.storage.model_file import Card
from crest_plugin.tasks.segmentation.augment import LabelledAugmentation
from crest_plugin.tasks.segmentation.features import EventFeatures
from crest_plugin.tasks.segmentation.prediction import probabilities
from crest_plugin.tasks.segmentation.sparse.sites import Sites
from crest_plugin.tasks.segmentation.stc import STCLoss
from crest_plugin.training.hardware import full_precision
from crest_plugin.training.loop import Batch, Task
from crest_plugin.training.recipe import Recipe, settings_of

_STRETCH = 4096  # consecutive events in one training sample


class Segmentation(Task):
    """Training by the STC loss on stretches of recordings, and scores on whole ones."""

    settings = ("features", "loss", "validation_samples", *settings_of(LabelledAugmentation))

    def __init__(self, recipe: Recipe, card: Card) -> None:
        if recipe.compile:
            raise InputError("a segmenter's shapes change with every batch; set compile=false")
        super().__init__(recipe, card)
        self.stc = STCLoss(**recipe.loss)
        self.scores = EventScores(self.model.transform.sensor_size)

    @classmethod
    def _fitted(cls, recipe: Recipe, dataset: EVUAV) -> dict[str, Any]:
        transform = EventFeatures(**{"sensor_size": dataset.sensor_size, **recipe.features})
        network = {**recipe.model, "in_channels": transform.n_channels}
        return {"network": network, "mestor": {}, "features": asdict(transform)}

    @staticmethod
    def parts(recipe: Recipe, card: Card, dataset: EVUAV, root: Path | None) -> tuple[Any, Any]:
        assert root is not None
        rows, other, held = training_and_validation(card, dataset, root)
        rows = evenly(rows, round(len(rows) * recipe.training_share))
        rows = rows.repeat([-(-len(dataset.targets[row]) // _STRETCH) for row in rows])
        augmentation = recipe.augmentation(LabelledAugmentation) or LabelledAugmentation()
        training = _Stretches(dataset, rows, EventFeatures(**card.features), augmentation)
        return training, _Recordings(other, evenly(held, recipe.validation_samples))

    def picked(self, samples: Any, is_training: bool) -> tuple[Dataset, bool]:
        if not is_training:
            self.validation = samples.dataset
        return samples, is_training

    def loss(self, batch: Batch) -> Tensor:
        rows, labels = batch
        sites = Sites(rows[:, :4].long())
        logits = self.model(rows, sites)
        # γ = 0 makes every weight 1. A run that has diverged is reported at its epoch's end.
        if not self.stc.gamma or logits.isnan().any():
            return binary_cross_entropy_with_logits(logits, labels.float())
        return self.stc(logits, labels, sites)

    def validation_step(self, rows: Tensor) -> None:
        for row in rows.tolist():
            events = self.validation.events(row)
            with full_precision(self.device):
                found = np.nan_to_num(probabilities(self.model, events))
            self.scores.update(found, self.validation.ids[row], events)

    def validation_scores(self) -> dict[str, float]:
        scores = {name: float(share) for name, share in self.scores.compute().items()}
        self.scores.reset()
        return scores


@dataclass(frozen=True)
class _Recordings(Dataset):
    """A batch is its recordings' indices."""

    dataset: EVUAV
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, pick: Any) -> Any:
        return torch.from_numpy(self.rows[pick[0]])


@dataclass(frozen=True)
class _Stretches(_Recordings):
    """A batch is the rows and labels of a random stretch of each. Features see the whole of it."""

    transform: EventFeatures
    augmentation: LabelledAugmentation

    def __getitem__(self, pick: Any) -> tuple[Tensor, Tensor]:
        features, labels = [], []
        for number, (row, seed) in enumerate(zip(self.rows[pick[0]], pick[1], strict=True)):
            rng, size = np.random.default_rng(seed), self.transform.sensor_size
            events, own = self.augmentation(
                self.dataset.events(row), self.dataset.targets[row], size, rng
            )
            # Stretches that overhang are moved in, so that the ends are seen no less than the rest.
            start = rng.integers(-_STRETCH, len(events)).clip(0, max(0, len(events) - _STRETCH))
            features.append(self.transform(events, slice(start, start + _STRETCH)))
            features[-1][:, 0] = number
            labels.append(own[start : start + _STRETCH])
        return torch.from_numpy(np.concatenate(features)), torch.from_numpy(np.concatenate(labels))
