"""What a segmenter trains on."""

from typing import Any

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from crest_plugin.checks import called
from crest_plugin.errors import InputError
from crest_plugin.models.feeding import Forward
from crest_plugin.models.preprocessing import Transform, is_augmentation, steps_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.segmentation.augment import LabelledAugmentation
from crest_plugin.tasks.segmentation.logits import at_events, output_of, works_on_rows
from crest_plugin.tasks.segmentation.network import Segmenter
from crest_plugin.tasks.segmentation.samples import FramedStretches, Stretches
from crest_plugin.tasks.segmentation.sparse.sites import Sites
from crest_plugin.tasks.segmentation.stc import STCLoss
from crest_plugin.tasks.task import Subset
from crest_plugin.tasks.wiring import refuse_moving_pixels
from crest_plugin.training.objective import Objective
from crest_plugin.training.processes import mean_over_processes
from crest_plugin.training.recipe import Recipe


def objective(
    model: TrainedModel, subset: Subset, recipe: Recipe, transform: Transform | None
) -> Objective:
    """The STC loss, as a mean over the events of all processes."""
    refuse_moving_pixels(transform)
    if any(map(is_augmentation, steps_of(transform))):
        raise InputError("a segmenter's labels do not follow a random transform; use augment")
    if recipe.compile:
        raise InputError("a segmenter's shapes change with every batch; set compile=false")
    stc = called(STCLoss, "the recipe's [loss]", **recipe.loss)

    def loss(batch: Any, forward: Forward) -> Tensor:
        inputs, labels = batch[:2]
        if works_on_rows(model):
            sites = Sites(inputs[:, :4].long())
            is_ours = isinstance(model.network, Segmenter)
            logits = forward(inputs, sites) if is_ours else output_of(model, inputs, forward)
        else:
            assert model.sensor_size
            sites = Sites(batch[2])
            logits = at_events(output_of(model, inputs, forward), batch[2], model.sensor_size)
        mean_count = mean_over_processes(labels.new_tensor(len(labels)).float())
        share = len(labels) / mean_count.clamp(min=1)
        # γ = 0 makes every weight 1. A run that has diverged is reported at its epoch's end.
        if not stc.gamma or logits.isnan().any():
            return binary_cross_entropy_with_logits(logits, labels.float()) * share
        return stc(logits, labels, sites) * share

    kind = Stretches if works_on_rows(model) else FramedStretches
    augmentation = recipe.augmentation(LabelledAugmentation) or LabelledAugmentation()
    return Objective(kind(model, subset, augmentation), loss)
