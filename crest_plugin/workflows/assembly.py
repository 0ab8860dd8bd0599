"""Putting a model together for a data set: its transform, its classes and its network."""

from collections.abc import Sequence
from typing import Any

import numpy as np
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
from crest_plugin.workflows.own_transforms import starts_with


def transform_for(
    given: Transform | None,
    own_steps: list[Transform],
    source: nn.Module | None,
    task: Task,
    recipe: Recipe,
    dataset: EventDataset,
) -> Transform | None:
    """The data set's ``own_steps``, then ``given``, or else the recipe's or the model's."""
    tables = [name for name in ("mestor", "features") if getattr(recipe, name)]
    if recipe.transform and not given:
        given = built_step(recipe.transform, lambda: dataset.sensor_size)
    if given is not None and (isinstance(given, type) or not callable(given)):
        raise InputError(f"transform must be one such as crest.MESTOR(size), not {given!r:.50}")
    gives_frames = not is_events(dataset.events(0))
    makes_frames = gives_frames or _makes_frames(own_steps, dataset)
    if tables and (given or makes_frames):
        raise InputError(
            f"there is a transform already, so [{tables[0]}] would go unused; omit one, "
            f"as --set {tables[0]}={{}} does"
        )
    if given and gives_frames and not own_steps:
        _refuse_changing_frames(given, dataset.events(0))
    if given and starts_with(steps_of(given), own_steps):
        if gives_frames and own_steps and len(steps_of(given)) > len(own_steps):
            raise InputError("the data set gives frames; put further steps into its own transform")
        return given
    if given and makes_frames:
        raise InputError("the data set's own transform makes frames already; omit one of the two")
    if makes_frames:
        return composed(own_steps)
    if given or not (isinstance(source, TrainedModel) and source.transform):
        return composed(own_steps + steps_of(given or task.transform_for(recipe, dataset)))
    steps = steps_of(fine_tuning.adapted_transform(source, recipe, dataset))
    done = steps_of(without_augmentation(composed(own_steps)))
    return composed(own_steps + (steps[len(done) :] if starts_with(steps, done) else steps))


def assembled(
    source: nn.Module | None,
    task: Task,
    recipe: Recipe,
    dataset: EventDataset,
    transform: Transform | None,
    classes: Sequence[str] | None,
) -> TrainedModel:
    """The model to train: around ``source``, a copy of a trained one, or the recipe's network."""
    names = _class_names(classes, source, dataset)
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
    if not any(weight.requires_grad for weight in model.parameters()):
        raise InputError("the network has no weights to train; call requires_grad_() on some")
    model.is_connected = True
    return model


def _class_names(
    given: Sequence[str] | None, source: nn.Module | None, dataset: EventDataset
) -> list[str]:
    """Those ``given``, or a trained model's if they hold all that the data names, or the data's."""
    if given is not None:
        if isinstance(given, str) or len(set(map(str, given))) != len(given):
            raise InputError(f"classes must be a list of different names, not {given!r:.60}")
        return [str(name) for name in given]
    old = source.classes if isinstance(source, TrainedModel) else []
    is_known = dataset.names_its_classes and set(dataset.classes) <= set(old)
    return old if is_known else dataset.classes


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


def _refuse_changing_frames(transform: Transform, frame: np.ndarray) -> None:
    """Beside frames, a transform says how they were made of events, for ``predict``."""
    try:
        Preprocessing(transform).applied(frame.copy())
    except InputError:
        return
    raise InputError(
        "the data set gives frames, and transform is for events, so it would go unused; apply it "
        "in the data set"
    )


def _makes_frames(steps: list[Transform], dataset: EventDataset) -> bool:
    if not steps or mestor_in(composed(steps)):
        return bool(steps)
    events = next(filter(len, map(dataset.events, range(len(dataset)))), dataset.events(0))
    return not is_events(Preprocessing(composed(steps)).applied(events))
