"""The table of data sets: those that a recipe or a model file can name."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from crest_plugin.checks import called, one_of
from crest_plugin.datasets import from_tonic
from crest_plugin.datasets.box_folders import BoxFolders
from crest_plugin.datasets.composed import ComposedStreets
from crest_plugin.datasets.evuav import EVUAV, EVUAVBoxes
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.gen1 import Gen1
from crest_plugin.datasets.labelled_folders import LabelledFolders
from crest_plugin.datasets.ncars import NCARS
from crest_plugin.datasets.nerdd import NeRDD
from crest_plugin.errors import InputError
from crest_plugin.readers.recordings import open_recording, unit_note

Factory = Callable[..., Any]

DATASETS: dict[str, dict[str, Factory]] = {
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
    "segmentation": {"evuav": EVUAV, "folder": LabelledFolders},
}


class _Entry(NamedTuple):
    factory: Factory
    splits: tuple[str, ...]


REGISTERED: dict[str, _Entry] = {}


def register_dataset(
    name: str | Factory,
    factory: Factory | None = None,
    *,
    splits: Sequence[str] = ("train", "test"),
) -> Any:
    """Add a data set that recipes can name. It can be a decorator.

    The factory gets the folder, one of ``splits`` and the recipe's ``[data]``, and gives any data
    set that ``fit`` takes. Without ``"val"`` among ``splits``, validation data is held out.

    Example:
        >>> @crest.register_dataset  # or register_dataset("shd", shd)
        ... def shd(root, split):
        ...     return tonic.datasets.SHD(root, train=split == "train")
    """
    if callable(name):
        return register_dataset(name.__name__, name, splits=splits)
    if factory is None:
        return lambda decorated: register_dataset(name, decorated, splits=splits)
    for split in splits:
        one_of("each of splits", split, SPLIT_NAMES)
    if any(_key(name) in table for table in DATASETS.values()):
        raise InputError(f"{name!r} is one of the package's own data sets; choose another name")
    REGISTERED[_key(name)] = _Entry(factory, tuple(splits))
    return factory


def open_dataset(
    name: str,
    root: Path,
    split: str,
    task: str = "classification",
    options: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    """The data set ``name``, in any letter case and with or without hyphens.

    It must take all of ``options``, and gets those of ``defaults`` that it takes.
    """
    own = {key: _Entry(kind, tuple(SPLIT_NAMES)) for key, kind in DATASETS.get(task, {}).items()}
    table, root = own | REGISTERED, root.expanduser()
    one_of(f"the dataset for {task} (--dataset or register_dataset adds others)", _key(name), table)
    factory, splits = table[_key(name)]
    if not root.is_dir():
        raise FileNotFoundError(f"{root} is no folder; give --data the data set's own folder")
    if split not in splits:
        raise MissingSplitError(f"the data set {name} has no {split} split")
    parameters = inspect.signature(factory).parameters
    taken = {key: setting for key, setting in (defaults or {}).items() if key in parameters}
    dataset = called(factory, f"the options of {name}", root, split, **taken | dict(options or {}))
    if split != "val":
        _tell_time_unit(dataset)
    return dataset


def name_of(dataset: object, task: str) -> str:
    """The name that opens a folder of such data: its own if it is listed, or else ``"folder"``."""
    table, kind = DATASETS.get(task, {}), type(dataset)
    if kind.__module__.startswith("tonic.datasets") and _key(kind.__name__) in table:
        return _key(kind.__name__)
    return next((name for name, factory in table.items() if factory is kind), "folder")


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _tell_time_unit(dataset: Any) -> None:
    """Of the first file, where users' own tables state none."""
    if hasattr(dataset, "hints") and dataset.data:
        path = dataset.data[0]
        if note := unit_note(open_recording(path, dataset.hints.for_file(path))):
            logging.getLogger("crest_plugin").info(note)
