"""From the arguments of ``fit`` to what Lightning trains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import torch
from torch import nn

from crest_plugin.datasets.foreign import AnyDataset
from crest_plugin.datasets.splits import evenly, thin
from crest_plugin.errors import InputError
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.origin import Origin
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.tasks.networks import arguments_of, task_of
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Subset, Task
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.lightning_module import Training
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows import data
from crest_plugin.workflows.assembly import assembled, transform_for
from crest_plugin.workflows.own_transforms import as_the_model_reads, separated
from crest_plugin.workflows.sensors import refuse_unknown_orientation

_FORMAT_1_READING = {"orientation": "stored", "filter_labels": False}


class Preparation:
    """The task and the data of a call of ``fit``.

    A run that began in format 1 goes on reading its data as it did then.
    """

    def __init__(
        self,
        source: nn.Module | None,
        recipe: Recipe,
        dataset: data.Source,
        validation: data.Source | None,
        is_format_1: bool,
    ) -> None:
        self.source, self.recipe, self.is_format_1 = source, recipe, is_format_1
        self.task = task = _task(source, recipe, dataset)
        recipe.refuse_all_but(task.settings, task.name)
        has_split = recipe.validation_split and not (is_format_1 and task.name == "classification")
        self.origin = Origin(recipe.dataset, recipe.data, recipe.validation_share, has_split)
        if isinstance(dataset, str | PathLike):
            dataset, validation = self._splits_in(Path(dataset), validation)
        elif recipe.data:
            raise InputError("[data] is for opening a folder, and this data set is open; omit it")
        else:
            self.origin = data.named_after(self.origin, dataset, task)
        if isinstance(validation, str | PathLike):
            validation = data.Folder(Path(validation), {}).split("test", task, self.origin)
        bare, self.own_steps = separated(data.checked(dataset))
        self.dataset, self.validation = data.adopted(bare, task), validation

    def prepared(
        self, given: Transform | None, classes: Sequence[str] | None, hardware: Hardware
    ) -> tuple[TrainedModel, Training]:
        """The model before its first step, and what Lightning is to do with it."""
        source, task, recipe, dataset = self.source, self.task, self.recipe, self.dataset
        if isinstance(source, TrainedModel):
            refuse_unknown_orientation(source, dataset.data, self.origin.options.get("orientation"))
        transform = transform_for(given, self.own_steps, source, task, recipe, dataset)
        if self.is_format_1 and isinstance(transform, MESTOR):
            transform = replace(transform, trim=False)
        torch.manual_seed(recipe.seed)
        model = assembled(source, task, recipe, dataset, transform, classes)
        seen = source.origin.digests if isinstance(source, TrainedModel) else ()
        digests = tuple(dict.fromkeys([*seen, *data.digests_of(dataset)]))
        model.origin = replace(self.origin, fingerprint=dataset.fingerprint(), digests=digests)
        training, validation = self.subsets(model)
        objective = task.objective(model, training, recipe, _with_study(transform, model))
        scoring = task.validation(model, validation, recipe) if validation else None
        output = partial(task.output, model)
        return model, Training(
            model.network, objective, scoring, output, recipe, hardware.processes
        )

    def folder(self, root: Path) -> data.Folder:
        """A data set's folder, to be read as the recipe says."""
        defaults = {"sensor_size": (self.recipe.mestor or self.recipe.features).get("sensor_size")}
        return data.Folder(root, defaults | (_FORMAT_1_READING if self.is_format_1 else {}))

    def _splits_in(
        self, root: Path, validation: data.Source | None
    ) -> tuple[AnyDataset, data.Source | None]:
        """The folder's training split, and its validation split unless there is ``validation``."""
        task, recipe, folder = self.task, self.recipe, self.folder(root)
        dataset = folder.split("train", task, self.origin)
        if validation is None:
            validation = folder.validation(task, self.origin)
        if self.is_format_1 and hasattr(dataset, "hints"):
            self.origin = data.named_after(self.origin, dataset, task)
        if self.is_format_1 and hasattr(dataset, "filter_labels"):
            self.origin = replace(self.origin, options={"filter_labels": False} | recipe.data)
        return dataset, validation

    def subsets(self, model: TrainedModel) -> tuple[Subset, Subset | None]:
        """What the model trains on, and what it is validated on."""
        task, recipe, dataset, other = self.task, self.recipe, self.dataset, None
        if self.validation is not None:
            read = as_the_model_reads(data.checked(self.validation), model.transform)
            other = data.adopted(read, task)
        (_, rows), validation = data.divided(dataset, other, task, recipe.validation_share)
        strata = task.strata(dataset)
        rows = rows[thin([strata[row] for row in rows], recipe.training_share)]
        if validation and "validation_samples" in task.settings:
            validation = validation._replace(
                rows=evenly(validation.rows, recipe.validation_samples)
            )
        return Subset(dataset, rows), validation


def _task(source: nn.Module | None, recipe: Recipe, dataset: data.Source) -> Task:
    """What the model is for, or else the recipe, or else the labels."""
    if isinstance(source, TrainedModel):
        own: str | None = source.task
    else:
        arguments = recipe.model if source is None else arguments_of(source, verify=False)
        own = None if arguments is None else task_of(arguments.get("name"))
    if own and recipe.task not in (None, own):
        raise InputError(f"the model is for {own}, and the recipe for {recipe.task}; change one")
    if own or recipe.task or isinstance(dataset, str | PathLike):
        return task_named(own or recipe.task or "classification")
    return data.task_by_labels(dataset)


def _with_study(transform: Transform | None, model: TrainedModel) -> Transform | None:
    """The transform to train with. A lone MESTOR may have been given a duration since."""
    return model.transform if isinstance(transform, MESTOR) else transform
