"""``crest.evaluate``."""

from os import PathLike
from pathlib import Path
from typing import Any

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron
from crest_plugin.models.preprocessing import (
    Transform,
)
from crest_plugin.models.trained import TrainedModel
from crest_plugin.nn.fsn import FSN
from crest_plugin.tasks.classes import numerals
from crest_plugin.tasks.classification.scores import PICTURES, draw_confusion
from crest_plugin.tasks.table import task_named
from crest_plugin.tasks.task import Task
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows import data
from crest_plugin.workflows.inference import Model, model_to_use
from crest_plugin.workflows.scored_samples import samples_to_score
from crest_plugin.workflows.scoring import results_and_costs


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
        spiking: Run on real binary spikes, and add the firing rate, and the spikes and the energy
            of a sample. The energy is split as in ``profile``.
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
    split, subset = samples_to_score(trained, dataset, split, options)
    if not trained.is_connected:
        trained = _connected(trained, task, subset.dataset)
    scoring = task.scoring(trained, subset, **({"protocol": protocol} if protocol else {}))
    results, costs = results_and_costs(trained, scoring, spiking)
    scores = {"split": split, "samples": len(subset.rows), **scoring.scores(results), **costs}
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
