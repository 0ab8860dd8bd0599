"""Users' own recordings, with one subfolder a class."""

import re
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.datasets.files import (
    SPLIT_NAMES,
    MissingSplitError,
    entries_under,
    folders_in,
    split_folders,
    split_in_name,
)
from crest_plugin.errors import InputError
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Recording
from crest_plugin.readers.recordings import SUFFIXES, open_recording

_NOTE = re.compile(r"(?i)(read.?me.*|licen[cs]e.*|copying|citation|notes?|info|description)\.txt")
_SENTENCE = re.compile(r"[^\W\d_]{2,}[.,:]? [^\W\d_]{2,}")


class ClassFolders(EventDataset):
    """Recordings under ``root/split/class/``, or under ``root/class/`` if there are no splits.

    Classes are the subfolders' names in sorted order. A split that lacks some of the training
    split's classes still has their numbers.

    Args:
        root: The data set's folder.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the class index.
        transforms: Applied to both.
        columns: As for ``read_events``, like ``time_unit``, ``group`` and ``orientation``.
    """

    _by_sample = ("data", "targets")

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        *,
        columns: str | None = None,
        time_unit: str | None = None,
        group: str | None = None,
        orientation: str | None = None,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        self.hints = Hints(columns, time_unit, group, orientation)
        root = Path(root).expanduser()
        splits = _splits_in(root) or {"train": [root], "test": [root]}
        if split not in splits:
            taken = [path.name for paths in splits.values() for path in paths if path != root]
            others = f", only the split folders {', '.join(taken[:3])}" if taken else ""
            raise MissingSplitError(f"{root} has no {split} folder{others}; put recordings in one")
        self.location_on_system = str(splits[split][0] if len(splits[split]) == 1 else root)
        folders = sorted(_class_folders(splits[split]), key=lambda folder: folder.name)
        own = {folder.name for folder in folders}
        trained = {path.name for parent in splits.get("train", ()) for path in folders_in(parent)}
        self.classes = sorted(trained if own <= trained else own)
        numbers = {name: number for number, name in enumerate(self.classes)}
        for folder in folders:
            files = self._recordings_in(folder)
            self.data += files
            self.targets += [numbers[folder.name]] * len(files)

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:  # type: ignore[override]
        """The smallest sensor that holds every recording. Those that state none are read."""
        width, height = np.max([self._open(path).extent() for path in self.data], 0).tolist()
        return width, height, 2

    def stated_sensor_size(self) -> None:
        return None

    def events(self, index: int) -> np.ndarray:
        return self._open(self.data[index]).events()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.hints})"

    def _open(self, path: str) -> Recording:
        return open_recording(path, self.hints.for_file(path))

    def _is_note(self, path: str) -> bool:
        """Whether a text file is prose, with no table of events under it."""
        with open(path, encoding="utf-8", errors="replace") as file:
            text = file.read(2**12)
        if 2 * sum(map(str.isalpha, text)) <= len(text) or not _SENTENCE.search(text):
            return False
        try:
            self._open(path)
        except InputError:
            return True
        return False

    def _recordings_in(self, folder: Path) -> list[str]:
        """One class's files. A damaged one is among them, and is refused when it is read."""
        files = list(_possible_recordings(folder))
        texts = {path for path in files if path.lower().endswith(".txt")}
        # Among recordings that end in .txt, one that holds words may be a failed one.
        if all(map(self._is_note, texts)):
            files = [path for path in files if path not in texts]
        if not files:
            raise FileNotFoundError(
                f"no recordings ({', '.join(SUFFIXES)}) in {folder}; "
                "each subfolder must hold one class"
            )
        _refuse_splits_in(folder)
        return files


def _splits_in(root: Path) -> dict[str, list[Path]]:
    """Each split's folders, or nothing if the subfolders of ``root`` are classes."""
    folders = folders_in(root)
    if not any(split_in_name(folder.name) for folder in folders):
        return {}
    firsts = {folder.name: next(_possible_recordings(folder), None) for folder in folders}
    examples = {name: Path(path) for name, path in firsts.items() if path}
    endings = {path.suffix for name, path in examples.items() if split_in_name(name)}
    # A folder of other files, such as a run's, is neither a class nor a split.
    siblings = [name for name, path in examples.items() if path.suffix in endings]
    named = split_folders(siblings)
    others = [name for name in siblings if not split_in_name(name)]
    if not any(folder.is_paired for folder in named.values()):
        nested = [name for name in named if folders_in(root / name)]
        if not nested and len(examples) > len(named):
            return {}  # as a train is among vehicles
        if nested and others:
            raise InputError(
                f"{root / nested[0]} may be a split, or a class like {others[0]}; if it is a "
                "split give that folder itself, and if it is a class move all the classes into "
                "a new folder called train"
            )
    splits: dict[str, list[Path]] = {}
    for name, folder in named.items():
        splits.setdefault(folder.split, []).append(root / name)
    return splits


def _class_folders(parents: list[Path]) -> list[Path]:
    found = []
    for parent in parents:
        if not (folders := folders_in(parent)):
            taken = ", and its name makes it a split" if split_in_name(parent.name) else ""
            raise FileNotFoundError(
                f"{parent} has no subfolders{taken}; put each class's recordings in one"
            )
        if all(split_in_name(folder.name) for folder in folders):
            _refuse_splits_in(parent)
        found += folders
    return found


def _refuse_splits_in(folder: Path) -> None:
    named = split_folders([subfolder.name for subfolder in folders_in(folder)])
    paired = [name for name, found in named.items() if found.is_paired]
    if paired:
        raise InputError(
            f"{folder} holds the splits {' and '.join(paired[:3])}, which would be mixed; "
            "give a folder that is laid out as SPLIT/CLASS/recordings"
        )


def _possible_recordings(folder: Path) -> Iterator[str]:
    for entry in entries_under(folder):
        if entry.name.lower().endswith(SUFFIXES) and not _NOTE.fullmatch(entry.name):
            yield entry.path
