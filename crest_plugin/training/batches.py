"""Batches for training and validation, on one process or many.

The order and the augmentation depend on the seed and the step alone. So a run is the same after a
restart, and with any number of processes or loader workers.
"""

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.fabric.utilities.data import suggested_max_num_workers
from lightning.pytorch import LightningDataModule
from torch import Tensor
from torch.nn.functional import one_hot
from torch.utils.data import DataLoader, Dataset

from crest_plugin.training.frames import AugmentedEvents, Frames
from crest_plugin.training.hardware import layout_for
from crest_plugin.training.recipe import Recipe
from crest_plugin.transforms.augment import DRAWS, FrameAugmentation

Samples = Frames | AugmentedEvents
Pick = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, seeds for events, draws for frames
_MOST_WORKERS = 8


class Batches(LightningDataModule):
    """Frames, and labels or class shares. Each process gets its part of every batch."""

    trainer: Any

    def __init__(
        self, training: Samples, validation: Frames, recipe: Recipe, classes: int, processes: int
    ) -> None:
        super().__init__()
        size = recipe.batch_size
        if size % processes or len(training) < processes:
            raise ValueError(
                f"batch_size {size} and {len(training)} samples cannot be shared evenly among "
                f"{processes} processes; choose a multiple of {processes}"
            )
        self.training, self.validation = training, validation
        self.recipe, self.classes = recipe, classes
        self.size = min(size, len(training) // processes * processes)
        self.steps_per_epoch = len(training) // self.size

    def train_dataloader(self) -> DataLoader:
        picks = _Picks(self.trainer, len(self.training), self.size, self.recipe.seed)
        return self._loader(self.training, picks, self.recipe.frame_augmentation())

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.validation, _Picks(self.trainer, len(self.validation), self.size))

    def _loader(
        self, samples: Samples, picks: "_Picks", augmentation: FrameAugmentation | None = None
    ) -> DataLoader:
        device = self.trainer.strategy.root_device
        workers = min(_MOST_WORKERS, suggested_max_num_workers(self.trainer.num_devices))
        if isinstance(samples, Frames):
            samples = samples.near(device)
            if device.type == "cpu" or isinstance(samples.frames, Tensor):
                workers = 0  # one copy is all that a batch takes
        if workers:
            gc.collect()  # a forked worker would die freeing an earlier run's GPU memory
        return DataLoader(
            _Picked(
                samples, augmentation, self.classes, layout_for(device, self.trainer.precision)
            ),
            batch_size=None,
            sampler=picks,
            num_workers=workers,
            persistent_workers=workers > 0,
        )


@dataclass(frozen=True)
class _Picks:
    """One epoch for this process: shuffled whole batches with a seed, else all in order."""

    trainer: Any
    count: int
    size: int
    seed: int | None = None

    def __len__(self) -> int:
        return -(-self.count // self.size) if self.seed is None else self.count // self.size

    def __iter__(self) -> Iterator[Pick]:
        # After a restart the step count is right at once, which Lightning's epoch is not.
        rng = np.random.default_rng([self.seed or 0, self.trainer.global_step // len(self)])
        order = np.arange(self.count) if self.seed is None else rng.permutation(self.count)
        seeds, draws = rng.integers(2**63, size=self.count), rng.random((self.count, DRAWS), "f4")
        for start in range(0, len(self) * self.size, self.size):
            batch = np.arange(start, min(start + self.size, self.count))
            mine = np.array_split(batch, self.trainer.world_size)[self.trainer.global_rank]
            yield order[mine], seeds[mine], draws[mine]


@dataclass(frozen=True)
class _Picked(Dataset):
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
