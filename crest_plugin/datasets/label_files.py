"""The box labels among a folder's files."""

from collections import defaultdict
from functools import cache
from pathlib import Path, PureWindowsPath

from crest_plugin.datasets.pairing import LabelSource
from crest_plugin.errors import InputError
from crest_plugin.readers.box_labels import (
    Labels,
    read_coco,
    read_voc,
    read_yolo,
    read_yolo_classes,
)

Found = list[tuple[LabelSource, Labels]]

_CLASS_LISTS = ("data.yaml", "classes.txt", "obj.names")


def find_labels(files: list[Path], names: set[str], kind: str | None) -> Found:
    """The labels of recordings called ``names``, in the format ``kind`` or the first found."""
    for find in [FORMATS[kind]] if kind else FORMATS.values():
        if found := find(files, names):
            return sorted(found, key=lambda entry: entry[0].name)
    return []


def _coco(files: list[Path], names: set[str]) -> Found:
    found = []
    for path in files:
        if path.suffix.lower() == ".json":
            for file_name, labels in read_coco(path):
                image = PureWindowsPath(file_name)
                if image.stem in names:
                    inner = (path.stem, *image.parts[:-1])
                    found.append((LabelSource(path, image.stem, inner), labels))
    return found


def _voc(files: list[Path], names: set[str]) -> Found:
    return [(source, read_voc(source.path)) for source in _named(files, names, ".xml")]


def _yolo(files: list[Path], names: set[str]) -> Found:
    lists = defaultdict(list)
    for path in files:
        if path.name.lower() in _CLASS_LISTS:
            lists[path.parent].append(path)

    @cache
    def classes_from(owner: Path | None) -> list[str] | None:
        paths = lists[owner] if owner else [path for found in lists.values() for path in found]
        return _agreed(paths) if paths else None

    @cache
    def classes_in(folder: Path) -> list[str] | None:
        """By the nearest list on the way up, or else by those elsewhere."""
        return classes_from(next((f for f in (folder, *folder.parents) if f in lists), None))

    sources = _named(files, names, ".txt")
    return [(source, read_yolo(source.path, classes_in(source.path.parent))) for source in sources]


def _named(files: list[Path], names: set[str], ending: str) -> list[LabelSource]:
    paths = [path for path in files if path.suffix.lower() == ending]
    return [LabelSource(path, path.stem) for path in paths if path.stem in names]


def _agreed(paths: list[Path]) -> list[str]:
    """The longest of class lists that give each number the same name."""
    lists = {path: read_yolo_classes(path) for path in paths}
    longest = max(lists, key=lambda path: len(lists[path]))
    for path, classes in lists.items():
        if classes != lists[longest][: len(classes)]:
            raise InputError(
                f"{longest} and {path} name the classes differently, and either may be meant; "
                "keep one list in each folder of labels"
            )
    return lists[longest]


FORMATS = {"coco": _coco, "voc": _voc, "yolo": _yolo}
