"""Tonic's classification data sets, read from a folder that is already there."""

import inspect
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import tonic
from scipy.io.matlab import MatReadError

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError
from crest_plugin.datasets.splits import hold_out
from crest_plugin.errors import InputError
from crest_plugin.readers.recording import damaged
from crest_plugin.readers.recordings import read_events

# The rest of Tonic's sets have no classes, or are sounds.
NAMES = ("ASLDVS", "CIFAR10DVS", "DVSGesture", "DVSLip", "NCALTECH101", "NMNIST", "POKERDVS")
_TEST_SHARE = 0.1  # of the sets whose makers give no test split
# What Tonic lets through from NumPy and SciPy, for a file that is not as it expects.
_FILE_ERRORS = (ValueError, LookupError, EOFError, OSError, MatReadError, zlib.error)


class FromTonic(EventDataset):
    """Tonic's data set ``name`` in an order that is the same on every machine.

    ``root`` is the data set's own folder, or the ``save_to`` that Tonic was given.
    """

    def __init__(self, name: str, root: Path, split: str) -> None:
        one_of("split", split, SPLIT_NAMES)
        if split == "val":
            raise MissingSplitError(f"{name} has no val split; use train or test")
        super().__init__(str(root))
        self._arguments = (name, root, split)
        original = getattr(tonic.datasets, name)
        has_splits = "train" in inspect.signature(original).parameters
        options = {"train": split == "train"} if has_splits else {}
        folder = root / name if (root / name).is_dir() else root
        missing = FileNotFoundError(
            f"no {name} samples for the {split} split in {folder}; "
            f"tonic.datasets.{name}({str(root)!r}) fetches them"
        )
        try:
            self._source = source = _in_place(original, folder)(str(root), **options)
        except FileNotFoundError as error:
            raise missing from error
        except (KeyError, ValueError) as error:  # Tonic takes the labels from the names
            raise InputError(
                f"{folder} holds a file or folder whose name is not one of {name}'s ({error}); "
                "move it out"
            ) from error
        self._rows = list(range(len(source)))
        from_files = all(isinstance(entry, str) for entry in source.data)
        if not from_files:
            self._rows.sort(key=source.targets.__getitem__)
        else:
            files = [Path(path) for path in source.data]
            visible = [row for row in self._rows if not files[row].name.startswith(".")]
            self._rows = sorted(visible, key=files.__getitem__)
        if not self._rows:
            raise missing
        labels = source.targets
        if isinstance(labels[0], str):  # N-Caltech101 labels by name
            self.classes = sorted(set(labels))
            labels = [self.classes.index(label) for label in labels]
        else:
            self.classes = list(source.classes)
        if not has_splits:
            training, test = hold_out([labels[row] for row in self._rows], _TEST_SHARE)
            self._rows = [self._rows[i] for i in (training if split == "train" else test)]
        self.sensor_size = source.sensor_size
        self.targets = [labels[row] for row in self._rows]
        self.data = [source.data[row] for row in self._rows] if from_files else []

    def events(self, index: int) -> np.ndarray:
        path = Path(self.source(index))
        if path.suffix == ".aedat4":  # Tonic would need the aedat package
            return read_events(path)
        try:
            events = self._source[self._rows[index]][0]
        except _FILE_ERRORS as error:
            raise damaged(path, error) from error
        return events.ravel()  # ASL-DVS's are a column

    def __reduce__(self) -> tuple[Any, ...]:
        return FromTonic, self._arguments  # for loader workers: the class below has no name


def _in_place(original: Any, folder: Path) -> Any:
    """The class, reading ``folder``. Tonic would download again where the archive was deleted."""
    overrides = {
        "location_on_system": property(lambda self: str(folder), lambda self, location: None),
        "_check_exists": lambda self: True,
    }
    return type(original.__name__, (original,), overrides)
