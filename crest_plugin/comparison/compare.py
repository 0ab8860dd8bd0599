"""``crest.compare``."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from crest_plugin.checks import one_of, whole_number
from crest_plugin.comparison import out_folder
from crest_plugin.comparison.planning import Network, planned, recipe_and_function
from crest_plugin.comparison.progress import Progress
from crest_plugin.comparison.report import Comparison
from crest_plugin.comparison.sides import Sides, sides_of
from crest_plugin.comparison.stages import Stages
from crest_plugin.comparison.summary import summarised
from crest_plugin.comparison.workers import Workers, usual_devices
from crest_plugin.files import locked
from crest_plugin.models.preprocessing import Transform
from crest_plugin.training.hardware import Hardware
from crest_plugin.training.recipe import Recipe
from crest_plugin.workflows.data import Source

_MOST_SEEDS, _MOST_TRIALS = 100, 1000


def compare(
    model: Network,
    train: Source,
    test: Source | None = None,
    transform: Transform | None = None,
    neurons: Sides = ("fsn", "lif"),
    seeds: int = 3,
    *,
    trials: int = 6,
    trial_epochs: int | None = None,
    steps: int | None = None,
    baseline: str | None = None,
    recipe: Recipe | str | PathLike[str] | None = None,
    validation: Source | None = None,
    classes: Sequence[str] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    accelerator: str = "auto",
    devices: int | None = None,
    verbose: bool = True,
    **settings: Any,
) -> Comparison:
    """Tune, train and test one network with each of several neurons, on equal terms.

    All sides get the same data order, augmentation, input coding and number of trials, and each
    its fastest execution. Choices are made on validation data. The test data is scored last.

    Args:
        model: A name for ``create_model``, a dict of its arguments, None for the recipe's network,
            or a function from a neuron factory to a module.
        train: Any data set that ``fit`` takes, or a folder.
        test: Likewise. By default a folder's test split, or else a fifth of the folder.
        transform: As in ``fit``, like ``recipe``, ``validation``, ``classes`` and ``accelerator``.
        neurons: Of ``"fsn"``, ``"fsn-memory"``, ``"lif"``, ``"plif"``, ``"ilif"``, ``"leaky"``,
            ``"fsn-bp"``, ``"relu"`` and ``"conversion"``. Or a dict from each side's label to a
            ``"neuron"`` and the recipe's keys that it changes.
        seeds: The runs of each side with its best settings.
        trials: Each side's runs in search of those, or 0 to take the recipe's.
        trial_epochs: The length of a trial. By default that of a final run.
        steps: K of an FSN, T of a LIF on a still frame, and the most spikes of an I-LIF.
        baseline: The side that others are judged against. By default LIF, or else the first.
        out: A folder for the report's files and the runs. The same call goes on there.
        overwrite: Replace another comparison's report in ``out``.
        devices: GPUs, or CPU processes, each with a run of its own. By default all GPUs.
        verbose: Say how long it will take, and each run's result.
        **settings: A recipe's keys, such as ``epochs`` and ``batch_size``.

    Example:
        >>> def network(neuron):
        ...     return nn.Sequential(nn.Flatten(), nn.LazyLinear(64), neuron(), nn.Linear(64, 10))
        >>> print(crest.compare(network, train_set, test_set, crest.MESTOR((34, 34)), epochs=10))
    """
    sides = sides_of(neurons)
    labels = [side.label for side in sides]
    baseline = baseline or next((side.label for side in sides if side.kind == "lif"), labels[0])
    one_of("baseline", baseline, labels)
    whole_number("seeds", seeds, high=_MOST_SEEDS)
    whole_number("trials", trials, low=0, high=_MOST_TRIALS)
    if trial_epochs is not None:
        whole_number("trial_epochs", trial_epochs)
    devices = Hardware(
        accelerator, usual_devices(accelerator) if devices is None else devices
    ).devices
    chosen, build = recipe_and_function(model, recipe, settings)
    progress = Progress(devices, verbose)
    with ExitStack() as undo, torch.random.fork_rng(devices=[]):
        folder = Path(out or undo.enter_context(tempfile.TemporaryDirectory())).expanduser()
        undo.enter_context(locked(folder / out_folder.IDENTITY))
        sources = (train, validation, test)
        plan = planned(
            chosen, build, steps, sides, sources, transform, classes, accelerator, folder / "runs"
        )
        out_folder.admit(folder, plan, overwrite)
        workers = undo.enter_context(closing(Workers(plan, devices)))
        stages = Stages(workers, progress, sides, seeds, trials, trial_epochs)
        comparison = summarised(stages, stages.run(), baseline, keeps_runs=bool(out))
        if out:
            comparison.save(folder)
    return comparison
