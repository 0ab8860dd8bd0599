"""A classifier's training batches and loss."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from crest_plugin.backbones.backbone import Backbone
from crest_plugin.errors import InputError
from crest_plugin.models.feeding import Forward
from crest_plugin.models.preprocessing import Preprocessing, Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.augment_events import EventAugmentation
from crest_plugin.tasks.classes import class_numbers
from crest_plugin.tasks.classification.augment import FrameAugmentation
from crest_plugin.tasks.frames import Frames
from crest_plugin.tasks.task import Subset
from crest_plugin.training.objective import Objective, Pick
from crest_plugin.training.recipe import Recipe


class LabelledFrames(Frames):
    """A batch is frames, and their labels or, once augmented, their class shares."""

    def __init__(
        self, model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
    ) -> None:
        preprocessing = Preprocessing(transform, model.frame_shape)
        super().__init__(*subset, preprocessing, recipe.augmentation(EventAugmentation))
        self.labels, self.classes = labels_of(subset, model.classes), len(model.classes)
        self.of_frames: FrameAugmentation | None = recipe.augmentation(FrameAugmentation)

    def batch(self, pick: Pick) -> tuple[Tensor, Tensor]:
        frames = self.stacked(pick)
        targets = torch.from_numpy(self.labels[pick.indices]).to(frames.device, non_blocking=True)
        if not self.of_frames:
            return frames, targets
        draws = torch.from_numpy(pick.draws).to(frames.device, non_blocking=True)
        shares = one_hot(targets, self.classes).float()
        images, shares = self.of_frames(frames.flatten(1, -3), shares, draws)
        return images.reshape(frames.shape), shares


def labels_of(subset: Subset, classes: list[str]) -> np.ndarray:
    """Each sample's class, as its place among ``classes``."""
    return class_numbers(subset.dataset, classes)[np.take(subset.dataset.targets, subset.rows)]


def objective(
    model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
) -> Objective:
    """Cross-entropy of the scores, which are spike counts or means over time."""
    if len(set(subset.dataset.targets)) < 2:
        only = subset.dataset.classes[subset.dataset.targets[0]]
        raise InputError(
            f"the data holds the one class {only!r}; give the folder whose subfolders are the "
            "classes"
        )

    def loss(batch: Any, forward: Forward) -> Tensor:
        frames, targets = batch
        scores = model.outputs(frames, forward)
        return cross_entropy(scores, targets, label_smoothing=recipe.label_smoothing)

    samples = LabelledFrames(model, subset, recipe, transform)
    if samples.of_frames and len(model.frame_shape or ()) < 3:
        raise InputError("these frames are no images, so [augment] cannot move, erase or mix them")
    is_static = isinstance(model.network, Backbone) and not model.network.reads_sequences
    return Objective(samples, loss, is_static=is_static)
