"""Users' networks, data sets and transforms, named on the command line as ``module:name``."""

import inspect
import os
import pkgutil
import sys
import warnings
from typing import Any

from crest_plugin.errors import InputError
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.readers.hints import Hints
from crest_plugin.storage.model_file import OrientationWarning, load
from crest_plugin.tasks.networks import register_model
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows.recipes import recipe_for


def loaded(
    name_or_path: str,
    architecture: str | None,
    transform: str | None = None,
    accelerator: str = "cpu",
) -> TrainedModel:
    """The model, on the device that ``--accelerator`` asks for."""
    device = Hardware(accelerator).device
    network = _named("--model", architecture) if architecture else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OrientationWarning)  # a command sees the files, and refuses
        model = load(name_or_path, network, transform=transform_named(transform))
    return model.to(device)


def recipe_with(
    source: str,
    overrides: list[str] | None,
    network: str | None,
    dataset: str | None,
    hints: Hints,
    keeps_model: bool = True,
) -> Recipe:
    """The recipe with the command's options. Its ``network`` and ``dataset`` join the tables."""
    changes: dict[str, object] = {"data": hints.given()}
    if dataset:
        changes["dataset"] = dataset_named(dataset)
    recipe = recipe_for(source, network, changes, overrides or (), keeps_model)
    if network:
        register_model(network, _named("--model", network), task=recipe.task or "classification")
    return recipe


def dataset_named(name: str) -> str:
    """The name, which is in the table of data sets afterwards if it is a function's."""
    from crest_plugin.datasets.table import register_dataset  # imports Tonic

    if ":" in name:
        register_dataset(name, _named("--dataset", name))
    return name


def transform_named(name: str | None) -> Transform | None:
    """The transform of that name, or what a function without arguments makes."""
    if not name:
        return None
    found = _named("--transform", name)
    makes_one = inspect.isfunction(found) and not inspect.signature(found).parameters
    return found() if makes_one else found


def _named(option: str, name: str) -> Any:
    module_name, _, attribute = name.rpartition(":")
    folder, module_name = os.path.split(module_name.removesuffix(".py"))
    if not (module_name and attribute):
        raise InputError(f"{option} takes MODULE:NAME, such as my_networks:build, not {name!r}")
    sys.path.insert(0, os.path.abspath(folder))  # as `python -m` does for the current folder
    try:
        module = pkgutil.resolve_name(module_name + ":")
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"{option} cannot import {module_name}: {error}") from error
    if not callable(found := getattr(module, attribute, None)):
        raise InputError(f"{module_name} has no function called {attribute}, which {option} names")
    return found
