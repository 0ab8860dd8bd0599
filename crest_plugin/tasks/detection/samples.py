"""A detector's samples: the frames of windows of events, with their boxes."""

from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Preprocessing, Transform, mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.box_arrays import corners_of
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.classes import class_numbers
from crest_plugin.tasks.detection.augment import BoxAugmentation, Labelled
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Pick
from crest_plugin.training.recipe import Recipe

if TYPE_CHECKING:
    from crest_plugin.datasets.boxes import BoxDataset


def duration_of(model: TrainedModel) -> int:
    """The µs of events that the detector sees at once."""
    mestor = mestor_in(model.transform)
    saved = model.prediction.get("duration") or model.prediction["period"]
    return int((mestor and mestor.duration) or saved)


def frame_scale(model: TrainedModel) -> np.ndarray:
    """The frame's pixels to one of the sensor's, across and down."""
    if not (model.frame_shape and model.sensor_size):
        raise InputError("a detector's transform needs one sensor_size for all samples")
    return np.divide(model.frame_shape[:-3:-1], model.sensor_size)


class Windows(Frames):
    """The frames of the events before each sample's end."""

    def __init__(
        self,
        model: TrainedModel,
        subset: Subset,
        transform: Transform | None,
        of_events: EventAugmentation | None = None,
    ) -> None:
        super().__init__(*subset, Preprocessing(transform, model.frame_shape), of_events)
        self.duration = duration_of(model)
        size, own = model.sensor_size, subset.dataset.stated_sensor_size()
        if size and own and size != tuple(own[:2]):
            raise InputError(
                f"the data is from a sensor of {tuple(own[:2])}, but the model's sensor_size is "
                f"{size}; train or fine-tune a model at the data's size"
            )

    def window(self, row: int) -> tuple[np.ndarray, int]:
        dataset = cast("BoxDataset", self.dataset)
        return dataset.events(row, self.duration), dataset.samples[row][1]

    def files(self) -> list[str]:
        return []  # a file holds many windows


class LabelledWindows(Windows):
    """A batch is frames, and their boxes ``[M, 6]`` as image, class, x1, y1, x2, y2."""

    can_stay_on_gpu = False

    def __init__(
        self, model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
    ) -> None:
        super().__init__(model, subset, transform, recipe.augmentation(EventAugmentation))
        self.of_frames: BoxAugmentation | None = recipe.augmentation(BoxAugmentation)
        self._scale = np.tile(frame_scale(model), 2)
        self._numbers = class_numbers(subset.dataset, model.classes)

    def settle(self, device: torch.device) -> bool:
        super().settle(device)
        return True

    def batch(self, pick: Pick) -> tuple[Tensor, Tensor]:
        views = list(map(self._view, pick.indices, map(np.random.default_rng, pick.seeds)))
        boxes = [np.insert(labels, 0, image, axis=1) for image, (_, labels) in enumerate(views)]
        images = np.stack([image for image, _ in views])
        frames = images.reshape(len(images), *self._leading_shape, *images.shape[2:])
        return torch.from_numpy(frames), torch.from_numpy(np.concatenate(boxes)).float()

    @property
    def _leading_shape(self) -> tuple[int, ...]:
        return (self.preprocessing.shape or ())[:-2]

    def _view(self, index: int, rng: np.random.Generator) -> Labelled:
        def labelled(index: int) -> Labelled:
            boxes = self.dataset.targets[self.rows[index]]
            corners = corners_of(boxes) * self._scale
            # Every window lasts as long, so a step more than usual is only a matter of rounding.
            frame = self.frame(index, rng)[: self._leading_shape[0]]
            image = frame.reshape(-1, *frame.shape[-2:])
            return image, np.column_stack([self._numbers[boxes["class_id"]], corners])

        if not self.of_frames:
            return labelled(index)
        return self.of_frames(labelled(index), lambda: labelled(int(rng.integers(len(self)))), rng)
