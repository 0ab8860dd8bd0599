"""Adapting a copy of a trained model to other data."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crest_plugin.checks import called
from crest_plugin.conversion.copying import copy_with
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of, evaluating
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.feeding import Feeding, put_to_rest
from crest_plugin.models.preprocessing import Transform, composed, mestor_in, steps_of
from crest_plugin.models.resizing import Resizable, resize
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.card import neurons_of, set_neurons
from crest_plugin.tasks.networks import arguments_of, create_model, is_ours, outline
from crest_plugin.tasks.segmentation.features import EventFeatures
from crest_plugin.tasks.task import Task
from crest_plugin.tasks.wiring import folded_channels
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows.sensors import at_sensor_size

_SAME_SENSOR = 0.9  # the share of each side that events must reach
_TRIED = 32  # samples


def adapted_transform(old: TrainedModel, recipe: Recipe, dataset: EventDataset) -> Transform | None:
    """The model's transform at the data's sensor size, with the recipe's changes to it."""
    if old.sensor_size and not _is_from(dataset, old.sensor_size):
        old = at_sensor_size(old, (dataset.sensor_size or old.sensor_size)[:2])
    unused = {MESTOR: dict(recipe.mestor), EventFeatures: dict(recipe.features)}
    if unused[MESTOR].get("sensor_size") == "own":
        unused[MESTOR]["sensor_size"] = None
    steps = []
    for step in steps_of(old.transform):
        if isinstance(step, MESTOR) and _holds_no_more(dataset, step.duration):
            step = replace(step, duration=None)
        if changes := unused.pop(type(step), None):
            step = called(type(step), "the recipe's transform", **vars(step) | changes)
        steps.append(step)
    if any(unused.values()):
        raise InputError("the model has another transform than the recipe sets; omit that table")
    return composed(steps)


def give_network(
    model: TrainedModel, old: TrainedModel, task: Task, recipe: Recipe, dataset: EventDataset
) -> None:
    """Give ``model`` a copy of the old network, with a new head if it has other classes."""
    if old.is_exported:
        raise InputError("an exported model cannot be trained; start from the original")
    changes = recipe.model if "model" in recipe.model_fields_set else {}
    # Labels that are only numbers may be the old classes or others, and the old head suits either.
    is_numbered_alike = not dataset.names_its_classes and len(model.classes) == len(old.classes)
    head_width = task.head_width(len(model.classes))
    keeps_head = model.classes == old.classes or is_numbered_alike or head_width is None
    arguments = arguments_of(old.network) or {}
    if is_ours(arguments.get("name")):
        options = {key: arguments[key] for key in arguments if keeps_head or key != "anchors"}
        options |= task.network_options(options | changes, model, dataset)
        model.network = _rebuilt(old, model, options | changes, keeps_head)
        if not changes:
            set_neurons(model.network, neurons_of(old.network))
        return
    if changes:
        raise InputError("the network is your own, so [model] would go unused; omit it")
    model.network, model.resized = copy_with(old.network, {}), list(old.resized)
    if keeps_head and "anchors" in old.prediction:
        model.prediction["anchors"] = old.prediction["anchors"]
    names = _layers_in_order(old)
    if names and (old.frame_shape != model.frame_shape or old.transform != model.transform):
        _fit_first_layer(model, old, names[0])
    if names and head_width and not keeps_head:
        last = model.network.get_submodule(names[-1])
        outputs, inputs = last.get_parameter("weight").shape[:2]
        # Several outputs may vote for each class.
        votes = outputs // (task.head_width(len(old.classes)) or outputs) if old.classes else 1
        resize(last, head_width * max(votes, 1), inputs)
        model.resized.append(names[-1])


def _is_from(dataset: EventDataset, size: tuple[int, int]) -> bool:
    if stated := dataset.stated_sensor_size():
        return tuple(stated[:2]) == size
    reach = np.divide((dataset.sensor_size or size)[:2], size)
    return bool(((reach >= _SAME_SENSOR) & (reach <= 1)).all())


def _holds_no_more(dataset: EventDataset, duration: float | None) -> bool:
    """Whether a detector's samples are whole recordings that are shorter than ``duration``."""
    if not (isinstance(dataset, BoxDataset) and duration and duration > dataset.duration):
        return False
    rows = evenly(np.arange(len(dataset)), _TRIED)
    return all(len(dataset.events(row, int(duration))) == len(dataset.events(row)) for row in rows)


def _rebuilt(
    old: TrainedModel, model: TrainedModel, options: dict[str, Any], keeps_head: bool
) -> nn.Module:
    """One of our networks, with those of the old weights that still mean the same."""
    head = set() if keeps_head else _keys_that_follow("num_classes", options)
    first = _keys_that_follow("in_channels", options)
    network, weights = create_model(**options), old.network.state_dict()
    fresh = network.state_dict()
    for key in first:
        weights[key] = _for_new_channels(weights[key], fresh[key], old.transform, model.transform)
    weights |= {key: fresh[key] for key in head}
    for key, weight in fresh.items():
        is_missing = key not in weights and key.endswith("weight")
        if is_missing or weights.get(key, weight).shape != weight.shape:
            raise InputError(f"the trained {key} does not fit the changed [model]; omit the change")
    network.load_state_dict(weights, strict=False)
    return network


def _keys_that_follow(argument: str, options: dict[str, Any]) -> set[str]:
    """The weights whose shape depends on that argument."""
    own = outline(options).state_dict()
    doubled = outline(options | {argument: 2 * options.get(argument, 1)}).state_dict()
    return {key for key in own if own[key].shape != doubled[key].shape}


def _for_new_channels(
    trained: Tensor, fresh: Tensor, old: Transform | None, new: Transform | None
) -> Tensor:
    """A first layer's weights: the trained ones for channels that both have, and 0 for new ones."""
    before, after = _channel_names(old), _channel_names(new)
    shared = [name for name in after if name in before]
    sizes = zip(trained.shape, fresh.shape, strict=True)
    axes = [axis for axis, pair in enumerate(sizes) if pair == (len(before), len(after))]
    if before == after or not (shared and axes):
        return trained if trained.shape == fresh.shape else fresh
    axis = 1 if 1 in axes else axes[0]
    weights = torch.zeros_like(fresh)
    for name in shared:
        weights.select(axis, after.index(name)).copy_(trained.select(axis, before.index(name)))
    return weights


def _channel_names(transform: Transform | None) -> list[str]:
    return getattr(mestor_in(transform) or transform, "channel_names", [])


def _fit_first_layer(model: TrainedModel, old: TrainedModel, name: str) -> None:
    """Give the first layer of a user's network the new frames' channels, if it took the old's."""
    layer = model.network.get_submodule(name)
    trained, channels = layer.get_parameter("weight"), _channels(model, old.feeding)
    if not channels or trained.shape[1] != _channels(old, old.feeding):
        return
    if trained.shape[1] != channels:
        bias = getattr(layer, "bias", None)
        resize(layer, len(trained), channels)
        layer.register_parameter("bias", bias)
        model.resized.append(name)
    weight = layer.get_parameter("weight")
    weight.data = _for_new_channels(trained.data, weight.data, old.transform, model.transform)


def _channels(model: TrainedModel, feeding: Feeding) -> int | None:
    shape = model.frame_shape or ()
    if len(shape) == 4 and feeding.layout == "channels":
        return folded_channels(shape)
    return shape[-3] if len(shape) > 2 else getattr(model.transform, "n_channels", None)


def _layers_in_order(model: TrainedModel) -> list[str]:
    """The names of the layers with weights, as they run, or else as they are listed."""
    layers = {m: name for name, m in model.network.named_modules() if isinstance(m, Resizable)}
    if not (model.frame_shape and model.is_connected):
        return list(layers.values())
    names: list[str] = []
    with ExitStack() as undo, evaluating(model), torch.no_grad():
        undo.callback(put_to_rest, model.network)
        for layer in layers:
            undo.enter_context(
                layer.register_forward_pre_hook(lambda m, _: names.append(layers[m]))
            )
        model.outputs(torch.zeros(2, *model.frame_shape, device=device_of(model)))
    return names
