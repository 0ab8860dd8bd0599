"""Samples as frames: made once and kept, or made anew from augmented events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from crest_plugin.datasets.events import EventDataset
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.tasks import frame_cache
from crest_plugin.tasks.augment_events import EventAugmentation


@dataclass(frozen=True)
class Frames(Dataset):
    """``frames`` [N, C, H, W] in memory, on disk or on a GPU, and their ``labels`` [N]."""

    frames: Any
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray, seeds: Any = None) -> Tensor:
        """The frames of ``rows``."""
        if isinstance(self.frames, Tensor):
            return self.frames[torch.as_tensor(rows).to(self.frames.device, non_blocking=True)]
        return torch.from_numpy(self.frames.take(rows, axis=0))

    def __getitems__(self, rows: list[int]) -> tuple[Tensor, Tensor]:
        return self.take(np.array(rows)), torch.from_numpy(self.labels[rows])

    def near(self, device: torch.device) -> "Frames":
        """These frames in a GPU's own memory, if they take under a quarter of what is free."""
        if device.type != "cuda" or self.frames.nbytes > torch.cuda.mem_get_info(device)[0] / 4:
            return self
        return replace(self, frames=torch.tensor(self.frames, device=device))


class AugmentedEvents:
    """The samples ``rows`` of a data set, whose events are changed each time that they are read."""

    def __init__(
        self,
        dataset: EventDataset,
        transform: MESTOR,
        rows: np.ndarray,
        augmentation: EventAugmentation,
    ) -> None:
        self.dataset, self.transform, self.rows = dataset, transform, rows
        self.augmentation = augmentation
        self.labels = np.array(dataset.targets, np.int64)[rows]
        # A bad file is named now, rather than later in the traceback of a loader worker.
        for row in tqdm(rows, "Checking", leave=False, disable=None):
            frame_of(dataset, row, dataset.events(row), transform)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: np.ndarray, seeds: Sequence[int]) -> Tensor:
        """The frames of ``rows``, each augmented as its seed decides."""
        frames = []
        for row, seed in zip(self.rows[rows], seeds, strict=True):
            events = self.augmentation(self.dataset.events(row), np.random.default_rng(seed))
            frames.append(frame_of(self.dataset, row, events, self.transform))
        return torch.from_numpy(np.stack(frames))


def preprocess(dataset: EventDataset, transform: MESTOR, rows: np.ndarray | None = None) -> Frames:
    """The samples ``rows``, or all, as frames. Those of files are cached, and read on demand."""
    _ = transform.frame_size  # raises if the frames would differ
    rows = np.arange(len(dataset)) if rows is None else rows
    made = (frame_of(dataset, row, dataset.events(row), transform) for row in rows.tolist())
    if dataset.data:
        frames = frame_cache.cached(made, [dataset.data[row] for row in rows], dataset, transform)
    else:
        frames = np.stack(list(made))
    return Frames(frames, np.array(dataset.targets, np.int64)[rows])


def frame_of(
    dataset: EventDataset, row: int, events: np.ndarray, transform: MESTOR, end: int | None = None
) -> np.ndarray:
    """The frame of a sample's events. An error names the sample."""
    try:
        return transform(events, end)
    except ValueError as error:
        raise InputError(f"in {dataset.source(row)}, {error}") from error
