"""Batches for training and validation, on one process or many.

The order and the augmentation depend on the seed and the step alone. So a run is the same after a
restart, and with any number of processes or loader workers.
"""

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from lightning.fabric.utilities.data import suggested_max_num_workers
from lightning.pytorch import Trainer
from torch.utils.data import DataLoader, Dataset

from crest_plugin.errors import InputError
from crest_plugin.training.objective import DRAWS, Pick, Samples

_MOST_WORKERS = 8


def usable_batch_size(asked: int, samples: int, processes: int) -> int:
    """The size of a batch over all processes, each of which gets an equal part."""
    if asked % processes or samples < processes:
        raise InputError(
            f"batch_size {asked} and {samples} samples cannot be shared evenly among "
            f"{processes} processes; choose a multiple of {processes}"
        )
    return min(asked, samples // processes * processes)


def loader(samples: Samples, trainer: Trainer, size: int, seed: int | None = None) -> DataLoader:
    """Pairs of indices and their batch: shuffled whole batches with a seed, else all in order."""
    needs_workers = samples.settle(trainer.strategy.root_device)
    workers = min(_MOST_WORKERS, suggested_max_num_workers(trainer.num_devices))
    if needs_workers:
        gc.collect()  # a forked worker would die freeing an earlier run's GPU memory
    return DataLoader(
        _Batches(samples),
        batch_size=None,
        sampler=_Picks(trainer, len(samples), size, seed),
        collate_fn=tuple,
        num_workers=workers if needs_workers else 0,
        persistent_workers=needs_workers,
    )


@dataclass(frozen=True)
class _Batches(Dataset):
    samples: Samples

    def __getitem__(self, pick: Any) -> tuple[np.ndarray, Any]:
        # The last validation batch may be too small to reach every process.
        return pick.indices, self.samples.batch(pick) if len(pick.indices) else None


@dataclass(frozen=True)
class _Picks:
    """This process's part of one epoch."""

    trainer: Trainer
    count: int
    size: int
    seed: int | None

    def __len__(self) -> int:
        return -(-self.count // self.size) if self.seed is None else self.count // self.size

    def __iter__(self) -> Iterator[Pick]:
        # After a restart the step count is right at once, which Lightning's epoch is not.
        epoch, done = (0, 0) if self.seed is None else divmod(self.trainer.global_step, len(self))
        rng = np.random.default_rng([self.seed or 0, epoch])
        order = np.arange(self.count) if self.seed is None else rng.permutation(self.count)
        seeds, draws = rng.integers(2**63, size=self.count), rng.random((self.count, DRAWS), "f4")
        for start in range(done * self.size, len(self) * self.size, self.size):
            batch = np.arange(start, min(start + self.size, self.count))
            mine = np.array_split(batch, self.trainer.world_size)[self.trainer.global_rank]
            yield Pick(order[mine], seeds[mine], draws[mine])
