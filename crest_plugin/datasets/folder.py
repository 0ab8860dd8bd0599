"""Users' own recordings, with one subfolder a class."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.functional.checks import one_of
from crest_plugin.readers.recordings import SUFFIXES, read_events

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
        super().__init__(str(root), transform, target_transform, transforms)
        folder = _folder_of(split, Path(root).expanduser())
        self.location_on_system = str(folder)
        self.classes = [path.name for path in _visible(folder) if path.is_dir()]
        if not self.classes:
            raise FileNotFoundError(f"{folder} has no subfolders; give one that has one a class")
        for target, name in enumerate(self.classes):
            files = list(_recordings(folder / name))
            if not files:
                raise FileNotFoundError(
                    f"no recordings ({', '.join(SUFFIXES)}) in {folder / name}; "
                    "each subfolder must hold one class"
                )
            self.data += files
            self.targets += [target] * len(files)

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:  # type: ignore[override]
        """The smallest sensor that holds every recording. Finding it reads them all."""
        width = height = 1
        for events in map(self.events, range(len(self))):
            width = max(width, int(events["x"].max(initial=0)) + 1)
            height = max(height, int(events["y"].max(initial=0)) + 1)
        return width, height, 2

    def events(self, index: int) -> np.ndarray:
        return read_events(self.data[index])


def _folder_of(split: str, root: Path) -> Path:
    folders = {path.name.lower(): path for path in _visible(root) if path.is_dir()}
    if not folders.keys() & set(_SPLITS):
        return root
    if split not in folders:
        raise FileNotFoundError(f"{root} has no {split} folder")
    return folders[split]


def _recordings(folder: Path) -> Iterator[str]:
    for path in _visible(folder):
        if path.is_dir():
            yield from _recordings(path)
        elif path.suffix.lower() in SUFFIXES:
            yield str(path)


def _visible(folder: Path) -> list[Path]:
    """The folder's entries in order, without those that macOS and notebooks leave there."""
    entries = sorted(folder.iterdir(), key=lambda path: path.name)
    return [path for path in entries if not path.name.startswith((".", "__MACOSX"))]
