"""A training run, from a recipe to a saved model."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import SIGTERMException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from crest_plugin.datasets.table import open_dataset
from crest_plugin.storage.model_file import Card
from crest_plugin.tasks.classification.objective import Classification
from crest_plugin.tasks.detection.objective import Detection
from crest_plugin.tasks.segmentation.objective import Segmentation
from crest_plugin.training.batches import Batches
from crest_plugin.training.hardware import Hardware, repeatable
from crest_plugin.training.history import Historian, History
from crest_plugin.training.loop import Task
from crest_plugin.training.recipe import Recipe
from crest_plugin.training.run_folder import RunFolder

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "detection": Detection,
    "segmentation": Segmentation,
}


def train(
    recipe: Recipe, data: Path, out: Path, overwrite: bool = False, hardware: Hardware | None = None
) -> History | None:
    """Train by ``recipe`` into the folder ``out``, going on from a checkpoint there.

    Returns each epoch's figures in the process that writes, and None in any other.
    """
    size = recipe.mestor.get("sensor_size")
    dataset = open_dataset(recipe.dataset, data, "train", recipe.task, size)
    card = card_for(recipe, dataset)
    folder = RunFolder(out, recipe, card.trained_on)
    checkpoint = folder.claim(overwrite)
    samples = parts(recipe, card, dataset, data)
    model, history = fit(recipe, card, *samples, hardware, folder, checkpoint)
    if rank_zero_only.rank:  # type: ignore[attr-defined]
        return None
    folder.finish(model, model.card, history)
    return history


def card_for(recipe: Recipe, dataset: Any) -> Card:
    """The card of the model that ``recipe`` trains on the training split ``dataset``."""
    return TASKS[recipe.task].card_for(recipe, dataset)


def parts(recipe: Recipe, card: Card, dataset: Any, root: Path | None = None) -> tuple[Any, Any]:
    """The training and the validation samples. ``root`` may hold a validation split."""
    return TASKS[recipe.task].parts(recipe, card, dataset, root)


def fit(
    recipe: Recipe,
    card: Card,
    training: Sized,
    validation: Sized,
    hardware: Hardware | None = None,
    folder: RunFolder | None = None,
    checkpoint: Path | None = None,
) -> tuple[Any, History]:
    """The model after the last epoch, on the CPU, and each epoch's figures."""
    torch.manual_seed(recipe.seed)
    task = TASKS[recipe.task](recipe, card)
    on_terminal = sys.stdout.isatty()  # in a log, a bar would fill thousands of lines
    historian = Historian(print_epochs=folder is not None and not on_terminal)
    hardware = hardware or Hardware()
    batches = Batches(training, validation, recipe, hardware.processes)
    settings = hardware.trainer_settings(recipe.precision)
    callbacks: list[Callback] = [historian, TQDMProgressBar(10)] if on_terminal else [historian]
    if folder:
        settings["plugins"].append(folder)
        name = folder.checkpoint.stem
        callbacks.append(ModelCheckpoint(folder.path, name, enable_version_counter=False))
    with _quiet_lightning(), repeatable():
        trainer = Trainer(
            max_epochs=recipe.epochs,
            logger=False,
            callbacks=callbacks,
            enable_checkpointing=folder is not None,
            enable_progress_bar=on_terminal,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            **settings,
        )
        if checkpoint and trainer.is_global_zero:
            print(f"Going on from {checkpoint}", file=sys.stderr)
        try:
            trainer.fit(task, datamodule=batches, ckpt_path=checkpoint, weights_only=True)
        except SIGTERMException as stop:  # which would end the process as a success
            raise InterruptedError(
                "stopped; the same command goes on from the last epoch"
            ) from stop
    task.model.card = task.final_card(historian.history)
    return task.model.cpu().eval(), historian.history


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Hide Lightning's advice, which is about choices that users of a recipe do not make."""
    for name in (
        "lightning.pytorch.utilities.rank_zero",
        "lightning.fabric.utilities.distributed",
        "lightning.pytorch.accelerators.cuda",
    ):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        warnings.filterwarnings("ignore", "The AccumulateGrad node")  # of any CUDA graph
        warnings.filterwarnings("ignore", "Checkpoint directory .* is not empty")
        yield
