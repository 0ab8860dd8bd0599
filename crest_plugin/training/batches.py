"""Batches for training and validation, on one process or many.

The order and the augmentation depend on the seed and the step alone. So a run is the same after a
restart, and with any number of processes or loader workers.
"""

import gc
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.fabric.utilities.data import suggested_max_num_workers
from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from crest_plugin.errors import InputError
from crest_plugin.tasks.classification.augment import DRAWS
from crest_plugin.training.recipe import Recipe

Pick = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, seeds for events, draws for frames
_MOST_WORKERS = 8


class Batches(LightningDataModule):
    """The task makes the batches. Each process gets its part of every batch."""

    trainer: Any

    def __init__(self, training: Sized, validation: Sized, recipe: Recipe, processes: int) -> None:
        super().__init__()
        size = recipe.batch_size
        if size % processes or len(training) < processes:
            raise InputError(
                f"batch_size {size} and {len(training)} samples cannot be shared evenly among "
                f"{processes} processes; choose a multiple of {processes}"
            )
        self.training, self.validation = training, validation
        self.recipe = recipe
        self.size = min(size, len(training) // processes * processes)
        self.steps_per_epoch = len(training) // self.size

    def train_dataloader(self) -> DataLoader:
        picks = _Picks(self.trainer, len(self.training), self.size, self.recipe.seed)
        return self._loader(self.training, picks)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.validation, _Picks(self.trainer, len(self.validation), self.size))

    def _loader(self, samples: Sized, picks: "_Picks") -> DataLoader:
        picked, needs_workers = self.trainer.lightning_module.picked(
            samples, picks.seed is not None
        )
        workers = min(_MOST_WORKERS, suggested_max_num_workers(self.trainer.num_devices))
        if needs_workers:
            gc.collect()  # a forked worker would die freeing an earlier run's GPU memory
        return DataLoader(
            picked,
            batch_size=None,
            sampler=picks,
            num_workers=workers * needs_workers,
            persistent_workers=needs_workers,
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
