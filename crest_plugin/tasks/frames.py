"""A data set's samples as frames: made once and kept, or made anew in each epoch."""

import random
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.preprocessing import Preprocessing, is_events, is_repeatable, padded
from crest_plugin.tasks import frame_cache
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.training.objective import Pick, Samples

if TYPE_CHECKING:
    from crest_plugin.datasets.events import EventDataset

_KEPT_BYTES = 2 * 10**9  # frames that take more are not kept in memory


class Frames(Samples):
    """The samples ``rows``. A batch is a list of ``[B, ...]``, one for each run of equal shape."""

    can_stay_on_gpu = True  # not for a subclass that reads single frames

    def __init__(
        self,
        dataset: "EventDataset",
        rows: np.ndarray,
        preprocessing: Preprocessing,
        of_events: EventAugmentation | None = None,
    ) -> None:
        self.dataset, self.rows, self.preprocessing = dataset, rows, preprocessing
        self.of_events = of_events
        self._is_repeatable = is_repeatable(preprocessing.transform) and dataset.is_repeatable
        self._kept: list[np.ndarray] | frame_cache.CachedFrames | Tensor | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, pick: Pick) -> object:
        if isinstance(self._kept, Tensor | frame_cache.CachedFrames):
            return [self.stacked(pick)]
        runs = groupby(map(self.frame, pick.indices), key=np.shape)
        return [torch.from_numpy(np.stack(list(frames))) for _, frames in runs]

    def settle(self, device: torch.device) -> bool:
        if self._kept is None and self._is_repeatable and not self.of_events:
            self._kept = self._made(device)
        if isinstance(self._kept, Tensor):
            return False
        return self._kept is None or device.type != "cpu"

    def stacked(self, pick: Pick) -> Tensor:
        """The augmented frames ``[B, ...]``, padded to the longest."""
        if isinstance(self._kept, Tensor):
            indices = torch.from_numpy(pick.indices).to(self._kept.device, non_blocking=True)
            return self._kept.index_select(0, indices)
        if isinstance(self._kept, frame_cache.CachedFrames):
            return torch.from_numpy(self._kept.array.take(pick.indices, axis=0))
        if isinstance(self._kept, list):  # seeding would take longer than a small network's step
            frames = [self._kept[index] for index in pick.indices.tolist()]
        else:
            frames = list(map(self.frame, pick.indices, map(np.random.default_rng, pick.seeds)))
        longest = max(map(len, frames))
        return torch.from_numpy(np.stack([padded(frame, longest) for frame in frames]))

    def frame(self, index: int, rng: np.random.Generator | None = None) -> np.ndarray:
        """One sample's frame, augmented if there is an ``rng``. An error names the sample."""
        if isinstance(self._kept, list):
            return self._kept[index]
        row = int(self.rows[index])
        if rng and not self._is_repeatable:  # others' augmentations draw from these
            seed = int(rng.integers(2**32))
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
        events, end = self.window(row)
        if rng and self.of_events:
            if not is_events(events):
                raise InputError("the data set gives frames, so [augment] cannot change its events")
            events = self.of_events(events, rng)
            if not isinstance(self.preprocessing.transform, MESTOR):  # Tonic's need them in order
                events = events.take(np.argsort(events["t"], kind="stable"))
        try:
            return self.preprocessing(events, end)
        except InputError as error:
            raise InputError(f"in {self.dataset.source(row)}, {error}") from error

    def window(self, row: int) -> tuple[np.ndarray, int | None]:
        """A sample's events, and the µs at which it ends if that is not its last event."""
        return self.dataset.events(row), None

    def files(self) -> list[str]:
        """Each sample's own file, which lets its frame be cached on disk, or else none."""
        return [self.dataset.data[row] for row in self.rows] if self.dataset.data else []

    def _made(
        self, device: torch.device
    ) -> list[np.ndarray] | frame_cache.CachedFrames | Tensor | None:
        transform, shape = self.preprocessing.transform, self.preprocessing.shape
        size = len(self) * 4 * int(np.prod(shape or self.frame(0).shape))
        fits_gpu = device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 4
        has_one_shape = isinstance(transform, MESTOR) and transform.shape
        if has_one_shape and (files := self.files()) and frame_cache.is_writable():
            on_disk = frame_cache.cached(self._each_frame(), files, self.dataset, transform)
            return torch.tensor(on_disk.array, device=device) if fits_gpu else on_disk
        if size > _KEPT_BYTES:
            return None
        frames = list(self._each_frame())
        if fits_gpu and self.can_stay_on_gpu and len({frame.shape for frame in frames}) == 1:
            return torch.from_numpy(np.stack(frames)).to(device)
        return frames

    def _each_frame(self) -> Iterator[np.ndarray]:
        for index in tqdm(range(len(self)), "Frames", leave=False, disable=None):
            yield self.frame(index)
