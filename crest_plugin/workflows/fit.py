"""``crest.fit``."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.feeding import put_to_rest
from crest_plugin.models.preprocessing import Transform
from crest_plugin.models.trained import TrainedModel
from crest_plugin.storage.model_file import FILE_NAME, checksum_of, save, serialised
from crest_plugin.storage.transforms import described
from crest_plugin.torch_internals import not_compiled
from crest_plugin.training.fresh_norms import FreshNorms
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.loop import run_epochs
from crest_plugin.training.recipe import Recipe
from crest_plugin.training.run_folder import RunFolder
from crest_plugin.workflows.data import Source
from crest_plugin.workflows.preparation import Preparation
from crest_plugin.workflows.recipes import recipe_for


def fit(
    model: nn.Module | str | Mapping[str, Any] | None,
    dataset: Source,
    transform: Transform | None = None,
    *,
    recipe: Recipe | str | PathLike[str] | None = None,
    validation: Source | None = None,
    classes: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    accelerator: str = "auto",
    devices: int = 1,
    nodes: int = 1,
    logger: Any = None,
    callbacks: Callback | Sequence[Callback] = (),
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
    source, chosen = _network_and_recipe(model, recipe, settings)
    hardware = Hardware(accelerator, devices, nodes)
    folder = RunFolder(Path(out).expanduser() / FILE_NAME, chosen) if out else None
    held = folder.held(hardware.is_first_process, overwrite) if folder else nullcontext()
    with held, torch.random.fork_rng(devices=[]):
        is_format_1 = bool(folder and folder.first_format == 1)
        run = Preparation(source, chosen, dataset, validation, is_format_1)
        trained, training = run.prepared(transform, classes, hardware)
        if folder:
            serialised(trained)  # so that what cannot be saved is refused before it is trained
            folder.admit(trained.origin.fingerprint or "", _digest(trained, source), overwrite)
        device = device_of(trained)
        callbacks = [callbacks] if isinstance(callbacks, Callback) else list(callbacks)
        if not is_format_1:
            callbacks.insert(0, FreshNorms())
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


def _network_and_recipe(
    model: nn.Module | str | Mapping[str, Any] | None,
    recipe: Recipe | str | PathLike[str] | None,
    settings: Mapping[str, Any],
) -> tuple[nn.Module | None, Recipe]:
    """A network that is only named goes into the recipe."""
    if isinstance(model, str):
        model = {"name": model}
    if isinstance(model, Mapping):
        return None, recipe_for(recipe, model.get("name"), {**settings, "model": model})
    if model is None:
        return None, recipe_for(recipe, None, settings)
    if not isinstance(model, nn.Module):
        raise InputError(f"the model must be a torch.nn.Module or a name, not {model!r:.60}")
    keeps_model = isinstance(recipe, Recipe)
    return not_compiled(model), recipe_for(recipe, None, settings, keeps_model=keeps_model)


def _digest(model: TrainedModel, source: nn.Module | None) -> str:
    """Tells a checkpoint of this network and transform from others. First weights may differ."""
    layers = [type(module).__name__ for module in model.network.modules()]
    shapes = [(name, list(weight.shape)) for name, weight in model.network.named_parameters()]
    start = checksum_of(dict(source.state_dict())) if isinstance(source, TrainedModel) else None
    description = repr((layers, shapes, described(model.transform), model.classes, start))
    return hashlib.sha256(description.encode()).hexdigest()[:32]
