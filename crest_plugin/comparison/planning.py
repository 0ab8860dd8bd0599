"""From the arguments of ``compare`` to its plan. What can be refused is refused here."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from crest_plugin.backbones.neurons import OPTIONS
from crest_plugin.comparison import edits
from crest_plugin.comparison.own_networks import Build, OwnNetwork
from crest_plugin.comparison.plan import Plan, Run, digest
from crest_plugin.comparison.sides import Side
from crest_plugin.comparison.splits import splits_of
from crest_plugin.datasets.digests import digests_of_events
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.splits import evenly
from crest_plugin.errors import InputError
from crest_plugin.models.feeding import Feeding
from crest_plugin.models.preprocessing import Transform, steps_of
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.transforms import described
from crest_plugin.tasks import networks
from crest_plugin.tasks.classes import class_numbers
from crest_plugin.tasks.segmentation.features import EventFeatures
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows import data
from crest_plugin.workflows.preparation import Preparation
from crest_plugin.workflows.recipes import recipe_for
from crest_plugin.workflows.scored_samples import is_among, samples_to_score

Network = str | Mapping[str, Any] | Build | None

_SAMPLES_READ = 4  # which show how the files are read


def recipe_and_function(
    model: Network, source: Recipe | str | PathLike[str] | None, settings: Mapping[str, Any]
) -> tuple[Recipe, Build | None]:
    """The recipe with any named network in it, and the function if the network is one."""
    if isinstance(model, nn.Module) or not (
        isinstance(model, str | Mapping | None) or callable(model)
    ):
        raise InputError(
            f"each side needs a network of its own, so the model cannot be a {type(model).__name__}"
            "; give a name, or a function such as lambda neuron: nn.Sequential(layer, neuron())"
        )
    if model is None or callable(model):
        return recipe_for(source, None, settings), model
    table = {"name": model} if isinstance(model, str) else model
    return recipe_for(source, table.get("name"), {**settings, "model": table}), None


def planned(
    recipe: Recipe,
    build: Build | None,
    steps: int | None,
    sides: Sequence[Side],
    sources: tuple[data.Source, data.Source | None, data.Source | None],
    transform: Transform | None,
    classes: Sequence[str] | None,
    accelerator: str,
    folder: Path,
) -> Plan:
    """``sources`` are the training, validation and test data."""
    options = {key: option for key, option in recipe.model.items() if key in OPTIONS}
    if steps is not None:
        options["steps"] = steps
    table = {key: option for key, option in recipe.model.items() if key not in OPTIONS}
    settings: dict[str, Any] = recipe.model_dump(exclude_unset=True) | {"model": table}
    if build or not networks.is_ours(table.get("name")):
        if "model" in recipe.model_fields_set:
            settings["task"] = recipe.task or networks.task_of(table.get("name"))
        del settings["model"]
    is_own = "model" not in settings
    preparation = Preparation(
        nn.Identity() if is_own else None, Recipe(**settings), *sources[:2], False
    )
    if is_own and not build:
        build = _registered(table, len(classes or preparation.dataset.classes))
    splits = splits_of(preparation, *sources)
    if splits.is_held_out:
        settings["data"] = {}  # it is open now
    own = OwnNetwork(build) if build else None
    if own:
        own.refuse_lasting_layers()
    plan = Plan(Recipe(**settings), options, own, splits, transform, classes, accelerator, folder)
    plan = _studied(plan)
    for side in sides:
        plan.recipe_of(Run(side, plan.first_choice(side)))
    return plan


def contents_of(dataset: EventDataset) -> str:
    """A digest of a data set's labels and recordings."""
    return digest([dataset.fingerprint(), data.digests_of(dataset)])


def validates_on(test: EventDataset, preparation: Preparation, model: TrainedModel) -> bool:
    """Whether validation data that was given, or has a folder of its own, holds the test's."""
    if preparation.validation is None:
        return False
    _, validation = preparation.subsets(model)
    return bool(validation and is_among(test, data.digests_of(validation.dataset)))


def _registered(table: Mapping[str, Any], classes: int) -> Build:
    """A network that users added by name, as a function of the neuron factory."""
    factory = networks.factory_of(name := table["name"])
    if not networks.options_taken(factory, {"neuron": None}):
        raise InputError(f"{name} has no argument called neuron, for the factory of each side's")
    options = networks.options_taken(factory, {"num_classes": classes})
    options |= {key: option for key, option in table.items() if key != "name"}
    return partial(_made, factory, name, options)


def _made(factory: networks.Factory, name: str, options: dict[str, Any], neuron: Any) -> nn.Module:
    return networks.made_by(factory, name, options | {"neuron": neuron})


def _studied(plan: Plan) -> Plan:
    """The plan with what one model shows. Only LIF shows how a user's network deals with time."""
    side = Side("", "lif" if plan.own else "fsn")
    try:
        preparation, model = plan.prepared(Run(side, plan.first_choice(side)))
    except InputError as error:
        if plan.own and "takes no batch" in str(error):
            raise InputError(
                f"{error}, whose neurons take only currents and give only spikes, as in "
                "spikes = self.lif(currents)"
            ) from error
        if "validation_share=0" in str(error):  # which is no remedy here
            raise InputError(
                "the data is too small for training, validation and a test; give each class at "
                "least three samples"
            ) from error
        raise
    _, validation = preparation.subsets(model)
    if not validation:
        raise InputError("a comparison chooses on validation data; set validation_share above 0")
    plan = replace(
        plan,
        task=model.task,
        test_samples=_test_samples(plan.splits.test, preparation, model),
        details=_details(plan, preparation, model, validation.dataset),
    )
    identity = {
        "data": digest([contents_of(preparation.dataset), contents_of(validation.dataset)]),
        "transform": digest([described(plan.transform), described(model.transform)]),
        "network": digest(_description(model) if plan.own else plan.recipe.model),
    }
    if not plan.own:
        has_time = model.task == "classification" and len(model.frame_shape or ()) == 4
        return replace(plan, identity=identity, reads_sequences=has_time)
    feeding, shape = model.feeding, model.frame_shape
    if isinstance(model.transform, EventFeatures):
        if model.prediction["takes_coordinates"]:  # so only a loop of its own can repeat the rows
            return replace(plan, identity=identity)
        feeding, shape = Feeding("steps", repeats=1, resets=True), (model.transform.n_channels,)
    frame = torch.rand(shape or model.preprocessing(preparation.dataset.events(0)).shape)
    own = plan.own.studied(model.network, feeding, torch.stack([frame, 2 * frame]))
    return replace(plan, identity=identity, own=own, reads_sequences=not feeding.repeats)


def _test_samples(test: data.Source, preparation: Preparation, model: TrainedModel) -> int:
    """Their number. A data set is not read yet, and a folder only to refuse what is no test."""
    if not isinstance(test, str | PathLike):
        return len(data.with_samples(test))
    _, subset = samples_to_score(model, test, "test", {})
    if subset.dataset.classes:
        class_numbers(subset.dataset, model.classes)
    if validates_on(subset.dataset, preparation, model):
        raise InputError(
            f"the validation data holds the test recordings of {test}, so tuning would see them; "
            "give other validation data, or none with validation_split=false"
        )
    return len(subset.rows)


def _details(
    plan: Plan, preparation: Preparation, model: TrainedModel, validation: EventDataset
) -> dict[str, str]:
    events = [
        digests_of_events(map(own.events, evenly(np.arange(len(own)), _SAMPLES_READ).tolist()))
        for own in (preparation.dataset, validation)
        if own.is_repeatable
    ]
    steps = preparation.own_steps + steps_of(plan.transform)
    return {
        "classes": digest(model.classes),
        "events": digest(events),
        "transform": digest(edits.of_steps(steps)),
        "network": digest(plan.own and edits.of_network(plan.own.build, model.network)),
    }


def _description(model: TrainedModel) -> list[str]:
    """The layers and their code, so that a network that was edited is trained anew."""
    texts = [str(module.extra_repr()) for module in model.network.modules()]
    for kind in dict.fromkeys(type(module) for module in model.network.modules()):
        texts.append(kind.__qualname__)
        with suppress(OSError, TypeError):  # typed at a prompt
            texts.append(inspect.getsource(kind.forward))
    return texts
