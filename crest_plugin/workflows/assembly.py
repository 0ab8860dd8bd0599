"""Putting a model together for a data set: its transform, its classes and its network."""

from collections.abc import Sequence
from typing import Any

from torch import nn

from crest_plugin.datasets.events import EventDataset
from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import (
    Preprocessing,
    Transform,
    composed,
    is_events,
    mestor_in,
    steps_of,
    without_augmentation,
)
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.transforms import built_step
from crest_plugin.tasks.classes import class_numbers
from crest_plugin.tasks.networks import create_model, is_ours, options_taken, outline
from crest_plugin.tasks.task import Task
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows import fine_tuning
from crest_plugin.workflows.data import starts_with


def transform_for(
    given: Transform | None,
    own_steps: list[Transform],
    source: nn.Module | None,
    task: Task,
    recipe: Recipe,
    dataset: EventDataset,
) -> Transform | None:
    """The data set's ``own_steps``, then ``given``, or else the recipe's or the model's."""
    events, tables = dataset.events(0), [k for k in ("mestor", "features") if getattr(recipe, k)]
    if recipe.transform and not given:
        given = built_step(recipe.transform, lambda: dataset.sensor_size)
    if given is not None and not callable(given):
        raise InputError(f"transform must be callable, as crest.MESTOR(size) is, not {given!r:.40}")
    if not is_events(events):  # it gives frames, so a transform is only for predicting
        return given or composed(own_steps)
    makes_frames = _makes_frames(own_steps, dataset)
    if tables and (given or makes_frames):
        raise InputError(
            f"there is a transform already, so [{tables[0]}] would go unused; omit one"
        )
    if given and starts_with(steps_of(given), own_steps):
        return given
    if given and makes_frames:
        raise InputError("the data set's own transform makes frames already; omit one of the two")
    if makes_frames:
        return composed(own_steps)
    if not given and isinstance(source, TrainedModel) and source.transform:
        given = fine_tuning.adapted_transform(source, recipe, dataset)
        if starts_with(steps_of(given), steps_of(without_augmentation(composed(own_steps)))):
            done = len(steps_of(without_augmentation(composed(own_steps))))
            return composed(own_steps + steps_of(given)[done:])
    return composed(own_steps + steps_of(given or task.transform_for(recipe, dataset)))


def assembled(
    source: nn.Module | None,
    task: Task,
    recipe: Recipe,
    dataset: EventDataset,
    transform: Transform | None,
    classes: Sequence[str] | None,
) -> TrainedModel:
    """The model to train: around ``source``, a copy of a trained one, or the recipe's network."""
    if classes is None:
        is_known = isinstance(source, TrainedModel) and set(dataset.classes) <= set(source.classes)
        classes = source.classes if is_known else dataset.classes  # type: ignore[union-attr, assignment]
    elif isinstance(classes, str) or len(set(map(str, classes))) != len(classes):
        raise InputError(f"classes must be a list of different names, not {classes!r:.60}")
    names = [str(name) for name in classes or ()]
    model = TrainedModel(nn.Identity(), task.name, without_augmentation(transform), names)
    if dataset.classes:
        class_numbers(dataset, model.classes)
    task.study(model, recipe, dataset)
    if isinstance(source, TrainedModel):
        fine_tuning.give_network(model, source, task, recipe, dataset)
    elif source is not None:
        if "model" in recipe.model_fields_set:
            raise InputError("the network is built already, so [model] would go unused; omit it")
        model.network = source
    else:
        model.network = _named_network(model, task, recipe.model, dataset)
    task.connect(model, recipe, dataset)
    model.is_connected = True
    return model


def _named_network(
    model: TrainedModel, task: Task, options: dict[str, Any], dataset: EventDataset
) -> nn.Module:
    name, decided = options["name"], task.network_options(options, model, dataset)
    for key in ("num_classes", "in_channels"):
        if key in decided and options.get(key, decided[key]) != decided[key]:
            raise InputError(
                f"model.{key} is {options[key]!r}, but the data gives {decided[key]}; omit it"
            )
    if not is_ours(name):
        return create_model(**options | options_taken(name, decided))
    outline(options | decided)  # refuses an absurd size before memory is claimed
    return create_model(**options | decided)


def _makes_frames(steps: list[Transform], dataset: EventDataset) -> bool:
    if not steps or mestor_in(composed(steps)):
        return bool(steps)
    events = next(filter(len, map(dataset.events, range(len(dataset)))), dataset.events(0))
    return not is_events(Preprocessing(composed(steps)).applied(events))
