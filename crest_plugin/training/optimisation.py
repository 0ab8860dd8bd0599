"""AdamW, and the schedules of its learning rate."""

from torch import nn
from torch.optim import AdamW, lr_scheduler

from crest_plugin.training.recipe import Recipe

_WARM_UP_SHARE = 0.15
# The paper names StepLR without its settings. These are the usual ones for 100 epochs.
_STEP_SHARE, _STEP_FACTOR = 0.3, 0.1


def optimiser_and_schedule(
    model: nn.Module, recipe: Recipe, steps: int
) -> tuple[AdamW, lr_scheduler.LRScheduler]:
    """For a run of ``steps`` steps. The schedule advances once a step."""
    rate = recipe.learning_rate
    optimizer = AdamW(model.parameters(), rate, weight_decay=recipe.weight_decay, fused=True)
    if recipe.schedule == "step":
        every = max(1, round(steps * _STEP_SHARE))
        return optimizer, lr_scheduler.StepLR(optimizer, every, _STEP_FACTOR)
    return optimizer, lr_scheduler.OneCycleLR(optimizer, rate, steps, pct_start=_WARM_UP_SHARE)
