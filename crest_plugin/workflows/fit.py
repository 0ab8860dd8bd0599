"""``crest.fit``."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from crest_plugin.datasets.foreign import AnyDataset
from crest_plugin.datasets.splits import evenly, thin
from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.feeding import put_to_rest
from crest_plugin.models.origin import Origin
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.model_file import FILE_NAME, checksum_of, save, serialised
from crest_plugin.storage.transforms import described
from crest_plugin.tasks.networks import arguments_of, task_of
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Subset, Task
from crest_plugin.torch_internals import not_compiled
from crest_plugin.training.fresh_norms import FreshNorms
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.lightning_module import Training
from crest_plugin.training.loop import run_epochs
from crest_plugin.training.recipe import Recipe
from crest_plugin.training.run_folder import RunFolder
from crest_plugin.workflows import data
from crest_plugin.workflows.assembly import assembled, transform_for
from crest_plugin.workflows.own_transforms import as_the_model_reads, separated
from crest_plugin.workflows.recipes import recipe_for
from crest_plugin.workflows.sensors import refuse_unknown_orientation

if TYPE_CHECKING:
    from lightning.pytorch import Callback

_FORMAT_1_READING = {"orientation": "stored", "filter_labels": False}


def fit(
    model: nn.Module | str | Mapping[str, Any] | None,
    dataset: AnyDataset | str | PathLike[str],
    transform: Transform | None = None,
    *,
    recipe: Recipe | str | PathLike[str] | None = None,
    validation: AnyDataset | str | PathLike[str] | None = None,
    classes: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    logger: Any = None,
    callbacks: Sequence["Callback"] = (),
    verbose: bool = True,
    **settings: Any,
) -> TrainedModel:
    """Train a classifier, a detector or a segmenter, and give it in evaluation mode.

    Args:
        model: Any module, which is trained in place; what ``load`` or ``fit`` gave, a copy of
            which is fine-tuned; a name for ``create_model``, or a dict of its arguments; or None
            for the recipe's network.
        dataset: Anything with a length that gives ``(events, label)``, or a folder. The label
            tells the task: a class, boxes, or a number for each event.
        transform: From events to an array. By default the data set's own, a trained model's, or
            MESTOR at the sensor's size.
        recipe: A bundled recipe's name, or a TOML file.
        validation: A data set to score after each epoch. By default a share is held out.
        classes: The name of each class, if the data set only numbers them.
        out: A folder for the model, its history and a checkpoint. The same call goes on there.
        overwrite: Replace another run in ``out``.
        accelerator: ``"cpu"`` or ``"cuda"``. By default a GPU if there is one.
        devices: GPUs, or CPU processes, on each of ``nodes`` machines.
        logger: One of Lightning's loggers, or a list of them.
        callbacks: Lightning's callbacks. They can monitor ``loss`` and ``val_accuracy``, say.
        verbose: Show each epoch's figures.
        **settings: A recipe's keys, such as ``epochs``, ``batch_size`` and ``learning_rate``.

    Example:
        >>> dataset = tonic.datasets.NMNIST("data")
        >>> model = crest.fit(network, dataset, crest.MESTOR(dataset.sensor_size), epochs=5)
    """
    if isinstance(model, str):
        model = {"name": model}
    if isinstance(model, Mapping):
        chosen, source = recipe_for(recipe, model.get("name"), {**settings, "model": model}), None
    elif model is None or isinstance(model, nn.Module):
        keeps_model = model is None or isinstance(recipe, Recipe)
        chosen = recipe_for(recipe, None, settings, keeps_model=keeps_model)
        source = None if model is None else not_compiled(model)
    else:
        raise InputError(f"the model must be a torch.nn.Module or a name, not {model!r:.60}")
    hardware = Hardware(accelerator, devices, nodes)
    folder = RunFolder(Path(out).expanduser() / FILE_NAME, chosen) if out else None
    held = folder.held(hardware.is_first_process, overwrite) if folder else nullcontext()
    with held, torch.random.fork_rng(devices=[]):
        is_format_1 = bool(folder and folder.first_format == 1)
        run = _Run(source, chosen, dataset, validation, is_format_1)
        trained, training = run.prepared(transform, classes, hardware)
        if folder:
            serialised(trained)  # so that what cannot be saved is refused before it is trained
            folder.admit(trained.origin.fingerprint or "", _digest(trained, source), overwrite)
        device = device_of(trained)
        callbacks = [*callbacks] if is_format_1 else [FreshNorms(), *callbacks]
        with trained.fastest_layout():
            trained.history = run_epochs(training, hardware, folder, logger, callbacks, verbose)
        put_to_rest(trained.network)
        trained.to(device).eval().zero_grad()
        if trained.history:
            run.task.conclude(trained)
        if folder and hardware.is_first_process:
            save(trained, folder.model)
            folder.finish(trained.history)
    return trained


class _Run:
    """The task and the data of a call of ``fit``.

    A run that began in format 1 goes on reading its data as it did then.
    """

    def __init__(
        self,
        source: nn.Module | None,
        recipe: Recipe,
        dataset: AnyDataset | str | PathLike[str],
        validation: AnyDataset | str | PathLike[str] | None,
        is_format_1: bool,
    ) -> None:
        self.source, self.recipe, self.is_format_1 = source, recipe, is_format_1
        self.task = task = _task(source, recipe, dataset)
        recipe.refuse_all_but(task.settings, task.name)
        has_split = recipe.validation_split and not (is_format_1 and task.name == "classification")
        self.origin = Origin(recipe.dataset, recipe.data, recipe.validation_share, has_split)
        if isinstance(dataset, str | PathLike):
            defaults = {"sensor_size": (recipe.mestor or recipe.features).get("sensor_size")}
            folder = data.Folder(
                Path(dataset), defaults | (_FORMAT_1_READING if is_format_1 else {})
            )
            dataset = folder.split("train", task, self.origin)
            if validation is None:
                validation = folder.validation(task, self.origin)
            if is_format_1 and hasattr(dataset, "hints"):
                self.origin = data.named_after(self.origin, dataset, task)
            if is_format_1 and hasattr(dataset, "filter_labels"):
                self.origin = replace(self.origin, options={"filter_labels": False} | recipe.data)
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
        training, validation = self._subsets(model)
        objective = task.objective(model, training, recipe, _with_study(transform, model))
        scoring = task.validation(model, validation, recipe) if validation else None
        output = partial(task.output, model)
        return model, Training(
            model.network, objective, scoring, output, recipe, hardware.processes
        )

    def _subsets(self, model: TrainedModel) -> tuple[Subset, Subset | None]:
        task, recipe, other = self.task, self.recipe, self.validation
        if other is not None:
            other = data.adopted(as_the_model_reads(data.checked(other), model.transform), task)
        (dataset, rows), validation = data.divided(
            self.dataset, other, task, recipe.validation_share
        )
        strata = task.strata(dataset)
        rows = rows[thin([strata[row] for row in rows], recipe.training_share)]
        if validation and "validation_samples" in task.settings:
            validation = Subset(
                validation.dataset, evenly(validation.rows, recipe.validation_samples)
            )
        return Subset(dataset, rows), validation


def _task(
    source: nn.Module | None, recipe: Recipe, dataset: AnyDataset | str | PathLike[str]
) -> Task:
    """What the model is for, or else the recipe, or else the labels."""
    if isinstance(source, TrainedModel):
        own: str | None = source.task
    else:
        arguments = recipe.model if source is None else arguments_of(source, verify=False)
        own = task_of(arguments.get("name")) if arguments else None
    if own and recipe.task not in (None, own):
        raise InputError(f"the model is for {own}, and the recipe for {recipe.task}; change one")
    if own or recipe.task or isinstance(dataset, str | PathLike):
        return task_named(own or recipe.task or "classification")
    return data.task_by_labels(dataset)


def _with_study(transform: Transform | None, model: TrainedModel) -> Transform | None:
    """The transform to train with. A lone MESTOR may have been given a duration since."""
    return model.transform if isinstance(transform, MESTOR) else transform


def _digest(model: TrainedModel, source: nn.Module | None) -> str:
    """Tells a checkpoint of this network and transform from others. First weights may differ."""
    layers = [type(module).__name__ for module in model.network.modules()]
    shapes = [(name, list(weight.shape)) for name, weight in model.network.named_parameters()]
    start = checksum_of(dict(source.state_dict())) if isinstance(source, TrainedModel) else None
    description = repr((layers, shapes, described(model.transform), model.classes, start))
    return hashlib.sha256(description.encode()).hexdigest()[:32]
