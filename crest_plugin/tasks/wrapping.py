"""Any module as a ``TrainedModel``, and the checks that every one must pass."""

from torch import nn

from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.classes import numerals
from crest_plugin.tasks.networks import arguments_of, is_ours, task_of
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.wiring import refuse_huge_frames, refuse_other_channels
from crest_plugin.torch_internals import not_compiled


def as_trained(model: nn.Module, task: str | None = None) -> TrainedModel:
    """The model itself, or a module with the ``.transform`` and ``.classes`` that it may have."""
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(model := not_compiled(model), TrainedModel):
        return model
    arguments = arguments_of(model, verify=False) or {}
    own = task_of(arguments["name"]) if arguments else getattr(model, "task_name", None)
    task = own or task or "classification"
    count = arguments.get("num_classes", 2 if is_ours(arguments.get("name")) else 0)
    transform: Transform | None = vars(model).get("transform")
    return TrainedModel(model, task, transform, vars(model).get("classes") or numerals(count))


def refuse_unusable(model: TrainedModel) -> None:
    """Raise if the model's transform or settings do not suit its network."""
    task = task_named(model.task)
    if model.frame_shape:
        refuse_huge_frames(model.frame_shape)
    refuse_other_channels(model)
    if model.is_connected:
        task.check(model)
