"""What a detector trains on."""

from typing import Any

from torch import Tensor

from crest_plugin.errors import InputError
from crest_plugin.models.feeding import Forward
from crest_plugin.models.preprocessing import Transform, mestor_in
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.detection.loss import DetectionLoss
from crest_plugin.tasks.detection.network import Detector
from crest_plugin.tasks.detection.samples import LabelledWindows
from crest_plugin.tasks.task import Subset
from crest_plugin.tasks.wiring import refuse_moving_pixels
from crest_plugin.training.objective import Objective
from crest_plugin.training.processes import mean_over_processes
from crest_plugin.training.recipe import Recipe


def objective(
    model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
) -> Objective:
    """YOLO's loss with ST-IoU, or with CIoU for frames that MESTOR did not make."""
    refuse_moving_pixels(transform)
    mestor = mestor_in(model.transform)
    criterion = DetectionLoss(model, **(({} if mestor else {"a": 0, "b": 1}) | recipe.loss))
    criterion.shared_count = mean_over_processes
    if criterion.box_loss.a and not (mestor and "ST" in mestor.channels):
        raise InputError("ST-IoU needs MESTOR's ST channel; for CIoU set loss.a=0 and loss.b=1")

    def loss(batch: Any, forward: Forward) -> Tensor:
        frames, targets = batch
        return criterion(model.outputs(frames, forward), targets, frames)

    samples = LabelledWindows(model, subset, recipe, transform)
    return Objective(samples, loss, is_static=isinstance(model.network, Detector))
