"""A training run, from a recipe to a saved model."""

import json
import logging
import warnings
from pathlib import Path

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from torch import nn

from crest_plugin.files import atomic_path
from crest_plugin.models.model_file import FILE_NAME, Card, save
from crest_plugin.training.classification import Classification
from crest_plugin.training.frames import Frames, open_dataset, preprocess
from crest_plugin.training.recipe import Recipe
from crest_plugin.transforms.mestor import MESTOR

History = list[dict[str, float]]


def train(recipe: Recipe, data: Path, out: Path, overwrite: bool = False) -> History:
    """Train by ``recipe``, and write the model and ``run.json`` into the folder ``out``."""
    model_path, record_path = out / FILE_NAME, out / "run.json"
    for path in (model_path, record_path):
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; choose another --out, or pass --overwrite")
    dataset = open_dataset(recipe.dataset, data, "train")
    card = recipe.card(dataset.classes, dataset.sensor_size)
    # Opened first, so that a folder that cannot be written fails before the training does.
    with atomic_path(record_path) as record:
        frames = preprocess(dataset, MESTOR(**card.mestor))
        model, history = fit(recipe, card, *frames.hold_out(recipe.validation_share))
        save(model, card, model_path)
        record.write_text(json.dumps({"recipe": recipe.model_dump(), "history": history}, indent=1))
    return history


def fit(
    recipe: Recipe, card: Card, training: Frames, validation: Frames
) -> tuple[nn.Module, History]:
    """The model after the last epoch, and each epoch's time, loss and validation accuracy."""
    torch.manual_seed(recipe.seed)
    task = Classification(card.build(), recipe, len(card.classes))
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    trainer = Trainer(
        max_epochs=recipe.epochs,
        devices=1,
        logger=False,
        callbacks=[TQDMProgressBar(refresh_rate=10)],
        enable_checkpointing=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)  # frames need no loader workers
        warnings.filterwarnings("ignore", module="lightning.pytorch.utilities._pytree")
        size = recipe.batch_size
        trainer.fit(task, training.batches(size, training=True), validation.batches(size))
    return task.model.cpu().eval(), task.history
