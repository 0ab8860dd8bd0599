"""Users' own recordings, with one subfolder a class."""

from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.datasets.files import files_under, visible
from crest_plugin.functional.checks import one_of
from crest_plugin.readers.recordings import SUFFIXES, TEXT_SUFFIXES, open_recording, read_events
from crest_plugin.readers.text import is_table

_SPLITS = ("train", "test")


class ClassFolders(EventDataset):
    """Recordings under ``root/split/class/``, or under ``root/class/`` if there are no splits.

    Classes are the subfolders' names in sorted order.

    Args:
        root: The data set's folder.
        split: ``"train"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the class index.
        transforms: Applied to both.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        one_of("split", split, _SPLITS)
        super().__init__(root, transform, target_transform, transforms)
        folder = _folder_of(split, Path(root).expanduser())
        self.location_on_system = str(folder)
        self.classes = [path.name for path in visible(folder) if path.is_dir()]
        if not self.classes:
            raise FileNotFoundError(f"{folder} has no subfolders; give one that has one a class")
        for target, name in enumerate(self.classes):
            files = [str(p) for p in files_under(folder / name) if _is_recording(p)]
            if not files:
                raise FileNotFoundError(
                    f"no recordings ({', '.join(SUFFIXES)}) in {folder / name}; "
                    "each subfolder must hold one class"
                )
            self.data += files
            self.targets += [target] * len(files)

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:  # type: ignore[override]
        """The smallest sensor that holds every recording. Those that state none are read."""
        width, height = np.max([open_recording(path).extent() for path in self.data], 0).tolist()
        return width, height, 2

    def events(self, index: int) -> np.ndarray:
        return read_events(self.data[index])


def _folder_of(split: str, root: Path) -> Path:
    folders = {path.name.lower(): path for path in visible(root) if path.is_dir()}
    if not folders.keys() & set(_SPLITS):
        return root
    if split not in folders:
        raise FileNotFoundError(f"{root} has no {split} folder")
    return folders[split]


def _is_recording(path: Path) -> bool:
    suffix = path.suffix.lower()
    return is_table(path) if suffix in TEXT_SUFFIXES else suffix in SUFFIXES
