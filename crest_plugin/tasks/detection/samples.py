"""A detector's samples: the frames of windows of events, with their boxes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset
from tqdm.auto import tqdm

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.readers.box_arrays import corners_of
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.detection.augment import BoxAugmentation, Labelled
from crest_plugin.tasks.detection.prediction import frame_scale
from crest_plugin.tasks.frames import frame_of

_KEPT_BYTES = 10**9  # frames that take less are made once; others are made as they are needed


class Windows(Dataset):
    """The samples ``rows`` of a data set, and how training changes them."""

    def __init__(
        self,
        dataset: BoxDataset,
        transform: MESTOR,
        rows: np.ndarray,
        of_events: EventAugmentation | None = None,
        of_frames: BoxAugmentation | None = None,
    ) -> None:
        size, own = (transform.sensor_size or ())[:2], dataset.sensor_size[:2]
        if size != own:
            raise InputError(
                f"{dataset.location_on_system} is from a sensor of {own}, but the model's "
                f"mestor.sensor_size is {size}; train a model at the data's size"
            )
        self.dataset, self.transform, self.rows = dataset, transform, rows
        self.of_events, self.of_frames = of_events, of_frames
        self._scale = np.tile(frame_scale(transform), 2)
        self._kept: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self.rows)

    def keep_if_small(self) -> "Windows":
        """Make all frames now, if they are the same in every epoch and take little memory."""
        if not self.of_events and len(self) * self._frame(0).nbytes <= _KEPT_BYTES:
            indices = tqdm(range(len(self)), "MESTOR", leave=False, disable=None)
            self._kept = [self._frame(index) for index in indices]
        return self

    def take(self, indices: Sequence[int], seeds: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Frames ``[B, C, H, W]``, and their boxes ``[M, 6]`` as image, class, x1, y1, x2, y2."""
        views = list(map(self._view, indices, map(np.random.default_rng, seeds)))
        if not views:
            return torch.zeros(0, 0, 0, 0), torch.zeros(0, 6)
        boxes = [np.insert(labels, 0, image, axis=1) for image, (_, labels) in enumerate(views)]
        frames = np.stack([frame for frame, _ in views])
        return torch.from_numpy(frames), torch.from_numpy(np.concatenate(boxes)).float()

    def __getitems__(self, indices: list[int]) -> tuple[Tensor, Tensor]:
        return self.take(indices, indices)

    def _view(self, index: int, rng: np.random.Generator) -> Labelled:
        def labelled(index: int) -> Labelled:
            boxes = self.dataset.targets[self.rows[index]]
            labels = np.column_stack([boxes["class_id"], corners_of(boxes) * self._scale])
            return self._frame(index, rng), labels

        if not self.of_frames:
            return labelled(index)
        return self.of_frames(labelled(index), lambda: labelled(int(rng.integers(len(self)))), rng)

    def _frame(self, index: int, rng: np.random.Generator | None = None) -> np.ndarray:
        if self._kept:
            return self._kept[index]
        row = self.rows[index]
        events = self.dataset.events(row, int(self.transform.duration or 0))
        if self.of_events and rng:
            events = self.of_events(events, rng)
        return frame_of(self.dataset, row, events, self.transform, self.dataset.samples[row][1])
