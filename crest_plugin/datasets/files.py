"""Finding a data set's files."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from crest_plugin.functional.checks import one_of

SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}


class MissingSplitError(FileNotFoundError):
    """The folder lacks the split that was asked for."""


def visible(folder: Path) -> list[Path]:
    """The folder's entries in order, without those that macOS and notebooks leave there."""
    entries = sorted(folder.iterdir(), key=lambda path: path.name)
    return [path for path in entries if not path.name.startswith((".", "__MACOSX"))]


def files_under(folder: Path) -> Iterator[Path]:
    """The visible files at any depth, in order."""
    for path in visible(folder):
        yield from files_under(path) if path.is_dir() else [path]


def split_of(path: Path, root: Path) -> str | None:
    """The split that the file's nearest such folder below ``root`` is named after, if any."""
    for folder in reversed(path.relative_to(root).parts[:-1]):
        for split, names in SPLIT_NAMES.items():
            if folder.lower() in names:
                return split
    return None


def files_of_split(root: str | PathLike[str], split: str, pattern: str) -> list[str]:
    """The files that match ``pattern`` in the folders below ``root`` that are named ``split``."""
    one_of("split", split, SPLIT_NAMES)
    root = Path(root).expanduser()
    files = [str(p) for p in files_under(root) if p.match(pattern) and split_of(p, root) == split]
    if not files:
        raise MissingSplitError(
            f"no {pattern} files in a {split} folder under {root}; give the one above it"
        )
    return files
