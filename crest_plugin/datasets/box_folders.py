"""Users' own recordings, with boxes in COCO, Pascal VOC or YOLO files."""

import operator
from collections import defaultdict
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError, files_under, split_of
from crest_plugin.errors import InputError
from crest_plugin.functional.boxes import boxes_from_corners
from crest_plugin.functional.checks import one_of
from crest_plugin.readers.box_labels import (
    Labels,
    read_coco,
    read_voc,
    read_yolo,
    read_yolo_classes,
)
from crest_plugin.readers.recording import USUAL_SENSORS, extent_of
from crest_plugin.readers.recordings import SUFFIXES, open_recording, read_events

_FORMATS = ("coco", "voc", "yolo")
_CLASS_LISTS = ("data.yaml", "classes.txt", "obj.names")


class BoxFolders(BoxDataset):
    """Short recordings, each with the boxes at its end in a label file of the same name.

    Files may lie at any depth. A folder named ``train``, ``val`` or ``test`` on the way gives their
    split. ``.txt`` files are YOLO labels, so text recordings must end in ``.csv``.

    Args:
        root: The data set's folder.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        labels: ``"coco"``, ``"voc"`` or ``"yolo"``. By default the first of those that is there.
        sensor_size: ``(W, H)``, for YOLO labels where the recordings do not tell it.
    """

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        labels: str | None = None,
        sensor_size: tuple[int, ...] | None = None,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        one_of("labels", labels, (None, *_FORMATS))
        super().__init__(root, transform, target_transform, transforms)
        root = Path(root).expanduser()
        files = list(files_under(root))
        recordings = [p for p in files if p.suffix.lower() in set(SUFFIXES) - {".txt"}]
        has_splits = any(split_of(path, root) for path in recordings)
        own = [p for p in recordings if split_of(p, root) == split or not has_splits]
        if not own or (split == "val" and not has_splits):
            raise MissingSplitError(f"no recordings of the {split} split under {root}")
        known = _read_labels(files, {path.stem for path in recordings}, labels)
        matched = [_labels_of(path, known, root) for path in own]
        every = [found for _, entries in sorted(known.items()) for _, found in entries]
        numbered = [name for found in every for name in found.classes]
        others = sorted({name for found in every for name in found.names})
        self.classes = list(dict.fromkeys(numbered + others))

        self.data, self.samples = list(map(str, own)), []
        spans, extents = zip(*map(_span_and_extent, own), strict=True)
        self.duration = self.period = max(stop - start for start, stop in spans)
        sensor_size = sensor_size or open_recording(own[0]).sensor_size
        self.sensor_size = (*_sensor(matched, extents, sensor_size, root), 2)
        for index, (found, (_, end)) in enumerate(zip(matched, spans, strict=True)):
            scale = np.tile(1 if found.size else self.sensor_size[:2], 4 if found.size else 2)
            numbers = [self.classes.index(name) for name in found.names]
            corners = np.reshape(found.corners, (-1, 4)) * scale
            boxes = boxes_from_corners(corners, t=end, class_id=numbers)
            self.add_samples(index, boxes, np.array([end]))

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        events = read_events(self.data[recording])
        return events.compress((events["t"] >= start) & (events["t"] < stop))


def _read_labels(
    files: list[Path], stems: set[str], wanted: str | None
) -> dict[str, list[tuple[Path, Labels]]]:
    """The labels of the recordings called ``stems``, each with the file that it came from."""
    known = defaultdict(list)
    lists = [path for name in _CLASS_LISTS for path in files if path.name == name]
    for kind in [wanted] if wanted else _FORMATS:
        classes = read_yolo_classes(lists[0]) if kind == "yolo" and lists else None
        for path in files:
            suffix, found = path.suffix.lower(), {}
            if (kind, suffix) == ("coco", ".json"):
                found = read_coco(path)
            elif (kind, suffix) == ("voc", ".xml") and path.stem in stems:
                found = {path.stem: read_voc(path)}
            elif (kind, suffix) == ("yolo", ".txt") and path.stem in stems:
                found = {path.stem: read_yolo(path, classes)}
            for stem in found.keys() & stems:
                known[stem].append((path, found[stem]))
        if known:
            break
    return known


def _labels_of(recording: Path, known: dict[str, list[tuple[Path, Labels]]], root: Path) -> Labels:
    """Of the labels with its name, those in its split whose folders are most like its own."""
    split, own = split_of(recording, root), recording.parent.parts
    candidates = defaultdict(list)
    for path, labels in known.get(recording.stem, ()):
        named = [s for s in SPLIT_NAMES if s in path.stem.lower() and path.suffix == ".json"]
        if (split_of(path, root) or next(iter(named), None)) in (split, None) or not split:
            # Counted from the root, and from the files: a/numpy/x.npy goes with a/xml/x.xml.
            likeness = _shared(path.parent.parts, own) + _shared(path.parent.parts[::-1], own[::-1])
            candidates[likeness].append((path, labels))
    if not candidates:
        raise FileNotFoundError(
            f"{recording} has no labels under {root}; add {recording.stem}.xml or "
            f"{recording.stem}.txt (empty if nothing is there), or list it in the COCO file"
        )
    (first, labels), *others = candidates[max(candidates)]
    if others:
        raise InputError(f"both {first} and {others[0][0]} label {recording}; remove one")
    return labels


def _shared(first: tuple[str, ...], second: tuple[str, ...]) -> int:
    return sum(map(operator.eq, first, second))


def _span_and_extent(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    events = read_events(path)
    span = (int(events["t"].min()), int(events["t"].max()) + 1) if len(events) else (0, 1)
    return span, extent_of(events)


def _sensor(
    labels: list[Labels],
    extents: tuple[tuple[int, int], ...],
    given: tuple[int, ...] | None,
    root: Path,
) -> tuple[int, int]:
    stated = {found.size for found in labels if found.size}
    if len(stated) > 1:
        raise InputError(f"the labels under {root} are of several sizes: {sorted(stated)}; use one")
    width, height = np.max(extents, axis=0).tolist()
    if not (stated or given or (width, height) in USUAL_SENSORS):
        raise InputError(
            f"YOLO labels are shares of the sensor, whose size is ambiguous: the events under "
            f"{root} reach {width}×{height}; set sensor_size (in a recipe, mestor.sensor_size)"
        )
    return stated.pop() if stated else (given[0], given[1]) if given else (width, height)
