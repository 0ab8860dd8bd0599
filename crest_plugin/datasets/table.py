"""The data sets that a recipe can name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.datasets import from_tonic
from crest_plugin.datasets.box_folders import BoxFolders
from crest_plugin.datasets.composed import ComposedStreets
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.evuav import EVUAV, EVUAVBoxes
from crest_plugin.datasets.files import MissingSplitError
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.gen1 import Gen1
from crest_plugin.datasets.ncars import NCARS
from crest_plugin.datasets.nerdd import NeRDD
from crest_plugin.datasets.splits import hold_out

DATASETS: dict[str, dict[str, Callable[..., EventDataset]]] = {
    "classification": {
        "ncars": NCARS,
        "folder": ClassFolders,
        **{name.lower(): partial(from_tonic.FromTonic, name) for name in from_tonic.NAMES},
    },
    "detection": {
        "evuav": EVUAVBoxes,
        "gen1": Gen1,
        "1mpx": Gen1,
        "nerdd": NeRDD,
        "folder": BoxFolders,
        "composed": ComposedStreets,
    },
    "segmentation": {"evuav": EVUAV},
}


def open_dataset(
    name: str, root: Path, split: str, task: str = "classification", sensor_size: Any = None
) -> EventDataset:
    """The data set ``name``, in any letter case and with or without hyphens.

    ``sensor_size`` is for the one whose labels may be shares of it.
    """
    key = "".join(filter(str.isalnum, name.lower()))
    one_of(f"the dataset for {task}", key, DATASETS[task])
    kind, root = DATASETS[task][key], root.expanduser()
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is no folder; give --data the data set's own folder")
    return kind(root, split, **({"sensor_size": sensor_size} if kind is BoxFolders else {}))


def split_for(card: Any, root: Path, split: str) -> EventDataset:
    """A split of the data set that a model's ``card`` names."""
    return open_dataset(card.dataset, root, split, card.task, card.mestor.get("sensor_size"))


def validation_of(card: Any, root: Path) -> EventDataset | None:
    """The data set's own validation split, if it has one and that is there."""
    try:
        return None if card.task == "classification" else split_for(card, root, "val")
    except MissingSplitError:
        return None


def training_and_validation(
    card: Any, training: EventDataset, root: Path
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The rows of ``training`` that a model's ``card`` trains on, then its validation set and rows.

    Without a validation split, contiguous blocks of the training split are held out.
    """
    if validation := validation_of(card, root):
        return np.arange(len(training)), validation, np.arange(len(validation))
    groups = training.targets if card.task == "classification" else [0] * len(training)
    kept, held = hold_out(groups, card.validation_share)
    return kept, training, held
