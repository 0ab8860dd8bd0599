"""A segmenter's training samples: random stretches of labelled recordings."""

import numpy as np
import torch
from torch import Tensor

from crest_plugin.models.preprocessing import Preprocessing, padded
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.segmentation.augment import LabelledAugmentation
from crest_plugin.tasks.segmentation.features import EventFeatures
from crest_plugin.tasks.segmentation.logits import coordinates_of
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Pick, Samples

_STRETCH = 4096  # consecutive events in one training sample


class Stretches(Samples):
    """A batch is the rows ``[N, 4 + C]`` and labels ``[N]`` of a stretch of each recording."""

    def __init__(
        self, model: TrainedModel, subset: Subset, augmentation: LabelledAugmentation
    ) -> None:
        self.dataset, self.augmentation = subset.dataset, augmentation
        self.preprocessing: Preprocessing = model.preprocessing
        self.sensor_size, self.period = model.sensor_size or (), model.prediction.get("period", 0)
        self.rows = subset.rows.repeat([self.samples_in(row) for row in subset.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def settle(self, device: torch.device) -> bool:
        return True

    def samples_in(self, row: int) -> int:
        """How many an epoch takes of a recording."""
        return -(-len(self.dataset.targets[row]) // _STRETCH)

    def recording(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The augmented events and labels."""
        row = self.rows[index]
        events, labels = self.dataset.events(row), self.dataset.targets[row]
        return self.augmentation(events, labels, self.sensor_size, rng)

    def batch(self, pick: Pick) -> tuple[Tensor, ...]:
        transform, features, labels = self.preprocessing.transform, [], []
        assert isinstance(transform, EventFeatures)
        for number, (index, seed) in enumerate(zip(pick.indices, pick.seeds, strict=True)):
            rng = np.random.default_rng(seed)
            events, own = self.recording(index, rng)
            # Stretches that overhang are moved in, so that the ends are seen no less than the rest.
            start = rng.integers(-_STRETCH, len(events)).clip(0, max(0, len(events) - _STRETCH))
            features.append(transform(events, slice(start, start + _STRETCH)))  # sees all of them
            features[-1][:, 0] = number
            labels.append(own[start : start + _STRETCH])
        return torch.from_numpy(np.concatenate(features)), torch.from_numpy(np.concatenate(labels))


class FramedStretches(Stretches):
    """A batch is frames of one period each, then their events' labels and coordinates."""

    def samples_in(self, row: int) -> int:
        t = self.dataset.events(row)["t"]
        return int(np.ptp(t)) // self.period + 1 if len(t) else 0

    def batch(self, pick: Pick) -> tuple[Tensor, ...]:
        frames, labels, coordinates = [], [], []
        for number, (index, seed) in enumerate(zip(pick.indices, pick.seeds, strict=True)):
            rng = np.random.default_rng(seed)
            events, own = self.recording(index, rng)
            t = events["t"]
            start = min(rng.choice(t), t.max() + 1 - self.period) if len(t) else 0
            is_inside = (t >= start) & (t < start + self.period)
            frames.append(self.preprocessing(events[is_inside]))
            labels.append(own[is_inside])
            coordinates.append(coordinates_of(events[is_inside], number))
        longest = max(map(len, frames))
        stacked = np.stack([padded(frame, longest) for frame in frames])
        arrays = (stacked, np.concatenate(labels), np.concatenate(coordinates))
        return tuple(map(torch.from_numpy, arrays))
