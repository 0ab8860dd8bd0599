"""Finding a data set's files, and the one rule for the folders that are its splits."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from crest_plugin.checks import one_of

SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_FILLERS = ("set", "data", "dataset", "split")
_SPLIT_OF_WORD = {
    name + ending: split
    for split, names in SPLIT_NAMES.items()
    for name in names
    for ending in ("", *_FILLERS)
}
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]\b)")


class MissingSplitError(FileNotFoundError):
    """The folder lacks the split that was asked for."""


class SplitFolder(NamedTuple):
    """What a folder's name and its siblings' say. Of nested ones, the greater decides."""

    is_paired: bool  # a sibling is named alike, for another split
    is_plain: bool  # as train, train2017 or train_a, unlike n-cars_train or test_tube
    split: str


def files_under(folder: Path) -> Iterator[Path]:
    """The visible files at any depth, in order."""
    for entry in _visible(os.scandir(folder)):
        path = folder / entry.name
        yield from files_under(path) if entry.is_dir() else [path]


def entries_under(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    """``files_under`` without the time that it takes to make each a ``Path``."""
    for entry in _visible(os.scandir(folder)):
        yield from entries_under(entry.path) if entry.is_dir() else [entry]


def folders_in(folder: Path) -> list[Path]:
    """The visible subfolders, in order."""
    entries = filter(os.DirEntry.is_dir, os.scandir(folder))
    return [folder / entry.name for entry in _visible(entries)]


def _visible(entries: Iterable[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """In order, and without those that macOS and notebooks leave in a folder."""
    shown = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
    return sorted(shown, key=lambda entry: entry.name)


def split_in_name(name: str) -> tuple[str, tuple[str, ...]] | None:
    """The one split that is a word of ``name``, and the other words that say something."""
    words = _WORD.findall(_CAMEL_HUMP.sub(" ", name).lower())
    splits = {_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD}
    if len(splits) != 1:
        return None
    others = [word for word in words if word not in _SPLIT_OF_WORD and word not in _FILLERS]
    return splits.pop(), tuple(word for word in others if len(word) > 1)


def split_folders(siblings: Collection[str]) -> dict[str, SplitFolder]:
    """Those of one folder's subfolders that are splits, by their names.

    A plain name is always one. A name with other words is one beside another split, or if all its
    siblings name splits: ``test_tube`` beside ``flask`` is none. Nor is ``train_old`` beside
    ``train``.
    """
    named = {name: found for name in siblings if (found := split_in_name(name))}
    kinds = set(named.values())
    are_splits = len(named) == len(siblings) or len({split for split, _ in kinds}) > 1
    folders = {}
    for name, (split, words) in named.items():
        is_variant = any((split, words[:count]) in kinds for count in range(len(words)))
        if not words or (are_splits and not is_variant):
            is_paired = any((other, words) in kinds for other in SPLIT_NAMES if other != split)
            folders[name] = SplitFolder(is_paired, not words, split)
    return folders


def splits_of(paths: Sequence[Path], root: Path) -> list[str | None]:
    """Each file's split, by its folders below ``root``. Folders without files do not count."""
    depth = len(root.parts)
    routes = [path.parts[depth:-1] for path in paths]
    splits = splits_of_routes(set(routes))
    return [splits[route] for route in routes]


def splits_of_routes(routes: Iterable[tuple[str, ...]]) -> dict[tuple[str, ...], str | None]:
    """The split at the end of each route, which is the names of the folders on the way."""
    splits: dict[tuple[str, ...], str | None] = dict.fromkeys(routes)
    children = defaultdict(set)
    for route in splits:
        for depth, name in enumerate(route):
            children[route[:depth]].add(name)
    folders = {parent: split_folders(names) for parent, names in children.items()}
    for route in splits:
        on_the_way = [folders[route[:depth]].get(name) for depth, name in enumerate(route)]
        if nearest_first := [folder for folder in reversed(on_the_way) if folder]:
            splits[route] = max(nearest_first, key=lambda f: (f.is_paired, f.is_plain)).split
    return splits


def files_of_split(root: str | PathLike[str], split: str, pattern: str) -> list[str]:
    """The files that match ``pattern`` in the folders of ``split`` below ``root``."""
    one_of("split", split, SPLIT_NAMES)
    root = Path(root).expanduser()
    paths = [path for path in files_under(root) if path.match(pattern)]
    splits = splits_of(paths, root)
    files = [str(path) for path, own in zip(paths, splits, strict=True) if own == split]
    if not files:
        raise MissingSplitError(
            f"no {pattern} files in a {split} folder under {root}; give the one above it"
        )
    return files
