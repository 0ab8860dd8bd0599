"""``crest.evaluate``."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.foreign import AnyDataset
from crest_plugin.energy.profile import profile
from crest_plugin.energy.report import Profile
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.inspection.inputs import device_of
from crest_plugin.models.preprocessing import (
    Transform,
    composed,
    is_augmentation,
    without_augmentation,
)
from crest_plugin.models.trained import TrainedModel
from crest_plugin.nn.fsn import FSN
from crest_plugin.tasks.classes import numerals
from crest_plugin.tasks.classification.scores import PICTURES, draw_confusion
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Subset, Task
from crest_plugin.training.objective import Pick, Scoring
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows import data
from crest_plugin.workflows.inference import Model, inferring, model_to_use
from crest_plugin.workflows.own_transforms import as_the_model_reads, separated
from crest_plugin.workflows.sensors import refuse_unknown_orientation

_CHANCE_OVERLAP = 0.01  # N-CARS itself holds a few samples twice


def evaluate(
    model: Model,
    dataset: data.Source,
    spiking: bool = False,
    *,
    transform: Transform | None = None,
    split: str = "test",
    protocol: str | None = None,
    draw: str | PathLike[str] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """The scores that ``crest eval --json`` prints, on the model's own device.

    Args:
        model: What ``fit`` or ``load`` gave, what ``load`` takes, or any module.
        dataset: Any that ``fit`` takes, which is scored whole, or a folder. If the model was
            trained on it, the result's ``split`` is ``"train"``.
        spiking: Run on real binary spikes, and add the firing rate and the energy of a sample.
        transform: In place of the model's own, or for a module that has none.
        split: Of a folder: ``"test"``, ``"val"`` or ``"train"``.
        protocol: Of a detector's mAP. By default the data's.
        draw: A ``.png``, ``.pdf`` or ``.svg`` file for a classifier's confusion matrix.
        **options: For opening a folder, such as ``time_unit``. By default those of training.

    Example:
        >>> test_set = tonic.datasets.NMNIST("data", train=False)
        >>> crest.evaluate(model, test_set, spiking=True)["accuracy"]
    """
    one_of("--split", split, ("test", "val", "train"))
    by_labels = None if isinstance(dataset, str | PathLike) else data.task_by_labels(dataset).name
    trained = model_to_use(model, transform, by_labels)
    task = task_named(trained.task)
    _refuse_what_it_lacks(trained, task, spiking, protocol, draw)
    if isinstance(dataset, str | PathLike):
        subset = _split_of(trained, task, Path(dataset), split, options)
    elif options or split != "test":
        raise InputError(
            f"{next(iter(options), 'split')} is for a folder, not for an open data set"
        )
    else:
        subset = data.whole(data.adopted(_as_it_is_scored(trained, dataset), task))
        split = "train" if _was_trained_on(trained, subset.dataset) else "test"
    if not trained.is_connected:
        trained = _connected(trained, task, subset.dataset)
    scoring = task.scoring(trained, subset, **({"protocol": protocol} if protocol else {}))
    scores = {"split": split, "samples": len(subset.rows), **_scores(trained, scoring, spiking)}
    if draw:
        draw_confusion(scores, Path(draw).expanduser())
    return scores


def _refuse_what_it_lacks(
    model: TrainedModel, task: Task, spiking: bool, protocol: str | None, draw: object
) -> None:
    if spiking and not any(isinstance(m, FSN) or is_host_neuron(m) for m in model.modules()):
        kind = "an exported network" if model.is_exported else "a ReLU network or the like"
        raise InputError(f"the model is {kind}, which has no spikes; omit --spiking")
    for option, setting, owner in (
        ("protocol", protocol, "detectors"),
        ("draw", draw, "classifiers"),
    ):
        if setting and option not in task.score_options:
            raise InputError(f"--{option} is for {owner}, and the model is for {task.name}")
    if draw:
        one_of("the ending of --draw", Path(str(draw)).suffix.lower(), PICTURES)


def _as_it_is_scored(model: TrainedModel, dataset: AnyDataset) -> AnyDataset:
    """The data set, whose transform a model that has none takes over."""
    steps = separated(dataset).steps
    if model.transform is None and steps:
        model.transform = without_augmentation(composed(steps))
    read = as_the_model_reads(dataset, model.transform)
    if read is not dataset and (random := list(filter(is_augmentation, steps))):
        warnings.warn(
            f"evaluate leaves out the data set's {type(random[0]).__name__}, as it does all "
            "augmentation; to score changed samples, pass a list of them",
            stacklevel=3,
        )
    return read


def _split_of(
    model: TrainedModel, task: Task, root: Path, split: str, options: Mapping[str, Any]
) -> Subset:
    given = {name: option for name, option in options.items() if option is not None}
    origin = replace(model.origin, options=model.origin.options | given)
    folder = data.Folder(root, {"sensor_size": model.sensor_size})

    def opened(found: AnyDataset) -> EventDataset:
        dataset = data.adopted(as_the_model_reads(found, model.transform), task)
        refuse_unknown_orientation(model, dataset.data, origin.options.get("orientation"))
        return dataset

    if split == "test":
        dataset = opened(folder.split("test", task, origin))
        if _was_trained_on(model, dataset):
            raise InputError(
                f"the model was trained on recordings of {root}, so that is no test; give other "
                "recordings, or pass --split val"
            )
        return data.whole(dataset)
    if (validation := folder.validation(task, origin)) is not None:
        return data.whole(
            opened(validation if split == "val" else folder.split("train", task, origin))
        )
    dataset = opened(folder.split("train", task, origin))
    training, held = data.divided(dataset, None, task, origin.validation_share)
    if split == "train":
        return training
    if held is None:
        raise InputError("the model was trained without validation data; choose another --split")
    return held


def _was_trained_on(model: TrainedModel, dataset: EventDataset) -> bool:
    origin = model.origin
    if not origin.digests:  # as in format 1. Without files, a fingerprint tells only the labels.
        return bool(dataset.data) and origin.fingerprint == dataset.fingerprint()
    seen, own = set(origin.digests), set(data.digests_of(dataset))
    return len(own & seen) > _CHANCE_OVERLAP * len(own)


def _connected(model: TrainedModel, task: Task, dataset: EventDataset) -> TrainedModel:
    """A bare module, with what ``fit`` would have found out about it."""
    task.refuse_bare(model)
    classes = model.classes
    if classes == numerals(len(classes)) and len(dataset.classes) >= len(classes):
        classes = dataset.classes
    connected = TrainedModel(model.network, model.task, model.transform, classes)
    task.study(connected, Recipe(), dataset)
    task.connect(connected, Recipe(), dataset)
    return connected


def _scores(model: TrainedModel, scoring: Scoring, spiking: bool) -> dict[str, Any]:
    whole_pass, device, count = _WholePass(model), device_of(model), len(scoring.samples)
    reports: list[Profile] = []

    def output(inputs: Tensor) -> Tensor:
        if not spiking:
            return whole_pass(inputs.to(device))
        outputs: list[Tensor] = []
        reports.append(
            profile(whole_pass, inputs.to(device), batch_dim=0, on_output=outputs.append)
        )
        return outputs[0]

    results = []
    with inferring(model):
        for start in range(0, count, scoring.batch_size):
            indices = np.arange(start, min(start + scoring.batch_size, count))
            results += scoring.results(scoring.samples.batch(Pick.of(indices)), output)
    scores = scoring.scores(results)
    if reports:
        sizes = np.array([report.samples for report in reports])
        rates = [report.firing_rate or 0 for report in reports]
        scores["firing_rate"] = float(np.average(rates, weights=sizes))
        scores["energy_mj"] = float(sizes @ [report.energy_mj for report in reports]) / count
    return scores


class _WholePass(nn.Module):
    """One call covers all of a batch's time steps, as ``profile`` needs."""

    def __init__(self, model: TrainedModel) -> None:
        super().__init__()
        self.network = model.network
        vars(self).update(model=model, training=False)

    def forward(self, inputs: Tensor) -> Tensor:
        model: TrainedModel = vars(self)["model"]
        return task_named(model.task).output(model, inputs)
