"""Preprocessed samples: making them, caching them, splitting them and batching them."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm.auto import tqdm

from crest_plugin import __version__
from crest_plugin.datasets import NCARS
from crest_plugin.datasets.events import EventDataset
from crest_plugin.files import atomic_path
from crest_plugin.functional.checks import one_of
from crest_plugin.transforms.mestor import MESTOR

DATASETS = {"ncars": NCARS}
_VALIDATION_BLOCKS = 4


@dataclass(frozen=True)
class Frames(Dataset):
    """The samples ``rows`` of ``frames`` [N, C, H, W] and ``labels`` [N]."""

    frames: np.ndarray
    labels: np.ndarray
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> tuple[Tensor, Tensor]:
        rows = self.rows[index]
        return torch.as_tensor(self.frames.take(rows, axis=0)), torch.as_tensor(self.labels[rows])

    __getitems__ = __getitem__  # DataLoader then fetches a batch in one call

    def batches(self, size: int, training: bool = False) -> DataLoader:
        """Batches of frames and labels; for training they are shuffled and all of one size."""
        size = min(size, len(self))
        return DataLoader(self, size, shuffle=training, drop_last=training, collate_fn=tuple)

    def hold_out(self, share: float) -> tuple["Frames", "Frames"]:
        """Training and validation parts.

        Validation is a few contiguous blocks of each class. Neighbouring samples come from one
        recording, so a random split would validate on near-copies of the training samples.
        """
        held = np.zeros(len(self), bool)
        labels = self.labels[self.rows]
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            count = max(1, round(len(members) * share))
            kept = np.array_split(np.zeros(len(members) - count, bool), _VALIDATION_BLOCKS)
            blocks = np.array_split(np.ones(count, bool), _VALIDATION_BLOCKS)
            held[members] = np.concatenate(
                [p for pair in zip(kept, blocks, strict=True) for p in pair]
            )
        if (~held).sum() < 2:
            raise ValueError(f"{len(self)} samples are too few to train on and to validate")
        return (
            Frames(self.frames, self.labels, self.rows[~held]),
            Frames(self.frames, self.labels, self.rows[held]),
        )


def open_dataset(name: str, root: Path, split: str) -> EventDataset:
    """The data set that a recipe or a model's card names."""
    one_of("dataset", name, DATASETS)
    return DATASETS[name](root, split)


def preprocess(dataset: EventDataset, transform: MESTOR) -> Frames:
    """Every sample as a frame. Those of files are cached on disk, and read from it on demand."""
    if transform.sensor_size is None and transform.output_size is None:
        raise ValueError("the samples vary in size, so the recipe needs mestor.output_size")
    shape = (len(dataset), *transform(dataset.events(0)).shape)
    if dataset.data:
        path = cache_folder() / f"{_cache_key(dataset, transform)}.npy"
        if not path.exists():
            with atomic_path(path) as draft, draft.open("wb") as file:
                header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for index in tqdm(range(len(dataset)), "MESTOR", leave=False, disable=None):
                    file.write(_frame_of_file(dataset, index, transform).data)
        frames = np.asarray(np.load(path, mmap_mode="r"))
    else:
        frames = np.stack([transform(dataset.events(index)) for index in range(len(dataset))])
    return Frames(frames, np.array(dataset.targets, np.int64), np.arange(len(dataset)))


def cache_folder() -> Path:
    """``CREST_CACHE``, or the user's cache folder. Anything in it may be deleted."""
    return Path(os.environ.get("CREST_CACHE") or user_cache_path("crest_plugin"))


def _frame_of_file(dataset: EventDataset, index: int, transform: MESTOR) -> np.ndarray:
    events = dataset.events(index)
    try:
        return transform(events)
    except ValueError as error:
        raise ValueError(f"in {dataset.data[index]}, {error}") from error


def _cache_key(dataset: EventDataset, transform: MESTOR) -> str:
    """Changes with the transform's parameters, this package's version and any of the files."""
    files = [(os.path.abspath(path), os.stat(path)) for path in dataset.data]
    stamps = [(path, status.st_size, status.st_mtime_ns) for path, status in files]
    return hashlib.sha256(repr((__version__, transform, stamps)).encode()).hexdigest()[:32]
