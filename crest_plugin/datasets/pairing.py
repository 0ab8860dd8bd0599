"""The one rule for which labels belong to which recording.

They have the same name, and lie in the same split and the same place. A place is what the folders
say apart from the kind of file: in ``events/day1`` and ``labels/day1`` it is ``day1``, because such
a word is found on both sides. Labels may lie higher up than their recording, but serve only one.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crest_plugin.datasets.files import SPLIT_NAMES, splits_of_routes
from crest_plugin.errors import InputError

Route = tuple[str, ...]  # the names of folders, from the data set's own down

_WORD = re.compile(r"([^\W\d_]*)([\W\d_]*)")  # letters, and the numbers after them
_NUMBER = re.compile(r"\d+")
_SPLIT_WORDS = {name for names in SPLIT_NAMES.values() for name in names}


class LabelSource(NamedTuple):
    """Where one recording's labels are.

    Attributes:
        path: Their file.
        name: The recording's name, without its ending.
        inner: For a file of many recordings, its own name and then the folders that it gives.
    """

    path: Path
    name: str
    inner: Route = ()


class Pairing:
    """Recordings and labels under ``root``.

    Attributes:
        splits: Each recording's split, if it has one.
    """

    def __init__(
        self, recordings: Sequence[Path], sources: Sequence[LabelSource], root: Path
    ) -> None:
        self._recordings, self._sources, self._root = recordings, sources, root
        depth = len(root.parts)
        routes = [path.parts[depth:-1] for path in recordings]
        label_routes = [(source.path.parts[depth:-1], source.inner) for source in sources]
        splits = splits_of_routes(routes)
        label_splits = splits_of_routes(outer + inner for outer, inner in label_routes)
        has_splits = any(splits.values())
        words = {route: _words(route) for route in splits}
        label_words = {route: _label_words(*route) for route in set(label_routes)}
        shared = _shapes(words) & _shapes(label_words)
        places = {route: _only(shared, found) for route, found in words.items()}
        label_places = {route: _only(shared, found) for route, found in label_words.items()}

        filed = defaultdict(list)
        for index, (outer, inner) in enumerate(label_routes):
            split = label_splits[outer + inner] if has_splits else None
            filed[sources[index].name, split, label_places[outer, inner]].append(index)
        self._candidates = [
            self._nearest(path, splits[route], places[route], filed)
            for path, route in zip(recordings, routes, strict=True)
        ]
        self._claims = defaultdict(list)
        for path, candidates in zip(recordings, self._candidates, strict=True):
            if len(candidates) == 1:
                self._claims[candidates[0]].append(path)

        self.splits = [splits[route] for route in routes]
        if not has_splits and len(set(label_splits.values()) - {None}) > 1:
            # The recordings lie together, and train.json and test.json divide them.
            of_source = [label_splits[outer + inner] for outer, inner in label_routes]
            self.splits = [of_source[self.source_of(index)] for index in range(len(recordings))]

    def has_labels(self, recording: int) -> bool:
        """Whether any labels fit the recording with that index."""
        return bool(self._candidates[recording])

    def source_of(self, recording: int) -> int:
        """The index of a recording's labels. It is an error if they are missing or in doubt."""
        path, candidates = self._recordings[recording], self._candidates[recording]
        remedy = (
            f"put {path.stem}.xml or {path.stem}.txt beside it (empty if nothing is there), "
            "or list it in the COCO file"
        )
        if not candidates:
            raise FileNotFoundError(f"{path} has no labels under {self._root}; {remedy}")
        first, *others = (self._sources[index].path for index in candidates)
        if others:
            both = (
                f"{first} twice labels" if first == others[0] else f"{first} and {others[0]} label"
            )
            raise InputError(f"{both} {path}; remove one")
        claims = self._claims[candidates[0]]
        rivals = [other for other in claims if other is not path and other.parent != path.parent]
        if rivals and first.parent != path.parent:
            raise InputError(
                f"{path} has no labels of its own, since {first} may be those of {rivals[0]}; "
                f"{remedy}"
            )
        return candidates[0]

    def _nearest(self, path: Path, split: str | None, place: Route, filed: dict) -> list[int]:
        for length in range(len(place), -1, -1):
            for label_split in (split, None):
                if found := filed.get((path.stem, label_split, place[:length])):
                    if len(found) == 1:
                        return found
                    return [
                        i for i in found if self._sources[i].path.parent == path.parent
                    ] or found
        return []


def _words(route: Route) -> Route:
    """As ``("cam2", "events")`` of ``Cam_02_events/train``."""
    words = []
    for folder in route:
        for letters, digits in _WORD.findall(folder.lower()):
            words.append(letters + "-".join(str(int(n)) for n in _NUMBER.findall(digits)))
    return tuple(word for word in words if word and word not in _SPLIT_WORDS)


def _label_words(outer: Route, inner: Route) -> Route:
    words = _words(outer)
    return words + tuple(word for word in dict.fromkeys(_words(inner)) if word not in words)


def _shapes(words: dict) -> set[str]:
    """``day1`` on one side makes ``day2`` a place on the other."""
    return {_NUMBER.sub("0", word) for found in words.values() for word in found}


def _only(shapes: set[str], words: Route) -> Route:
    return tuple(word for word in words if _NUMBER.sub("0", word) in shapes)
