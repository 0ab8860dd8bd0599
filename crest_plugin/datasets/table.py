"""The data sets that a recipe can name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from crest_plugin.datasets import from_tonic
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.folder import ClassFolders
from crest_plugin.datasets.ncars import NCARS
from crest_plugin.functional.checks import one_of

DATASETS: dict[str, Callable[[Path, str], EventDataset]] = {
    "ncars": NCARS,
    "folder": ClassFolders,
    **{name.lower(): partial(from_tonic.FromTonic, name) for name in from_tonic.NAMES},
}


def open_dataset(name: str, root: Path, split: str) -> EventDataset:
    """The data set ``name``, in any letter case and with or without hyphens."""
    key = "".join(filter(str.isalnum, name.lower()))
    one_of("dataset", key, DATASETS)
    return DATASETS[key](root.expanduser(), split)
