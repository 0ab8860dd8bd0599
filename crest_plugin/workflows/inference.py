"""What scoring and prediction share: a model of their own to adjust, and a mode to run it in."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import torch
from torch import nn

from crest_plugin.inspection.inputs import device_of, evaluating
from crest_plugin.models.feeding import put_to_rest
from crest_plugin.models.preprocessing import Transform, without_augmentation
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.model_file import load
from crest_plugin.tasks.wiring import refuse_other_channels
from crest_plugin.tasks.wrapping import as_trained
from crest_plugin.training.hardware import full_precision

Model = nn.Module | str | PathLike[str]


def model_to_use(
    model: Model, transform: Transform | None, task: str | None = None
) -> TrainedModel:
    """The same network in a wrapping that may be changed. ``task`` is for a bare module."""
    trained = (
        load(model) if isinstance(model, str | PathLike) else as_trained(model, task).rewrapped()
    )
    if transform is not None and repr(transform) != repr(trained.transform):
        shape = trained.frame_shape if trained.transform is None else None
        trained.transform, trained.frame_shape = without_augmentation(transform), shape
    refuse_other_channels(trained)
    return trained


@contextmanager
def inferring(model: TrainedModel) -> Iterator[None]:
    """Evaluation mode in true float32. Afterwards the network is at rest, in its old mode."""
    with (
        evaluating(model),
        torch.no_grad(),
        full_precision(device_of(model)),
        model.fastest_layout(),
    ):
        try:
            yield
        finally:
            put_to_rest(model.network)
