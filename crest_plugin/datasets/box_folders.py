"""Users' own recordings, with boxes in COCO, Pascal VOC or YOLO files."""

from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import one_of, sides_of
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.durations import Timing, common_duration, timing_of
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError, files_under
from crest_plugin.datasets.label_files import FORMATS, Found, find_labels
from crest_plugin.datasets.label_sizes import Size, scale_to, sensor_of
from crest_plugin.datasets.pairing import Pairing
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import boxes_from_corners, by_time, clipped
from crest_plugin.readers.hints import Hints
from crest_plugin.readers.recording import Recording, extent_of
from crest_plugin.readers.recordings import SUFFIXES, open_recording


class BoxFolders(BoxDataset):
    """Short recordings, each with the boxes at its end in a label file of the same name.

    Files may lie at any depth. A folder such as ``train``, ``val`` or ``test`` on the way gives
    their split. ``.txt`` files are YOLO labels, so text recordings must end in ``.csv``.

    Args:
        root: The data set's folder.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        labels: ``"coco"``, ``"voc"`` or ``"yolo"``. By default the first of those that is there.
        sensor_size: ``(W, H)``, where the recordings do not tell it. Labels are scaled to it.
        columns: As for ``read_events``, like ``time_unit``, ``group`` and ``orientation``.
    """

    _by_sample = ("samples", "targets")

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        labels: str | None = None,
        sensor_size: tuple[int, ...] | None = None,
        *,
        columns: str | None = None,
        time_unit: str | None = None,
        group: str | None = None,
        orientation: str | None = None,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        one_of("labels", labels, (None, *FORMATS))
        given = None if sensor_size is None else sides_of("sensor_size", sensor_size)
        super().__init__(root, transform, target_transform, transforms)
        self.hints = Hints(columns, time_unit, group, orientation)
        root = Path(root).expanduser()
        files = list(files_under(root))
        endings = set(SUFFIXES) - {".txt"}
        recordings = [path for path in files if path.suffix.lower() in endings]
        found = find_labels(files, {path.stem for path in recordings}, labels)
        pairing = Pairing(recordings, [source for source, _ in found], root)
        own = _rows_of(split, pairing, recordings, root)
        matched = [found[pairing.source_of(row)] for row in own]

        # Every split has the classes of all, so that their numbers agree.
        lists = {id(entry.classes): entry.classes for _, entry in found}
        numbered = [name for classes in lists.values() for name in classes]
        others = sorted({name for _, entry in found for name in entry.names})
        self.classes = list(dict.fromkeys(numbered + others))

        self.data = [str(recordings[row]) for row in own]
        timings, extents, stated = zip(*(self._survey(recordings[row]) for row in own), strict=True)
        self.duration = self.period = common_duration(timings, self.data) or 1
        reach = tuple(np.max(extents, axis=0).tolist())
        sensor = sensor_of(
            [entry for _, entry in matched], set(stated) - {None}, reach, given, root
        )
        self.sensor_size = (*sensor, 2)
        self.samples = [(index, timing.stop) for index, timing in enumerate(timings)]
        self.targets = _boxes_of(matched, self.classes, sensor)
        for boxes, timing in zip(self.targets, timings, strict=True):
            boxes["t"] = timing.stop

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        events = self._open(Path(self.data[recording])).events()
        return events.compress((events["t"] >= start) & (events["t"] < stop))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.hints})"

    def _open(self, path: Path) -> Recording:
        return open_recording(path, self.hints.for_file(path))

    def _survey(self, path: Path) -> tuple[Timing, Size, Size | None]:
        """A recording's times, the extent of its events, and the sensor that it states."""
        recording = self._open(path)
        events = recording.events()
        return timing_of(events["t"]), extent_of(events), recording.sensor_size


def _rows_of(split: str, pairing: Pairing, recordings: list[Path], root: Path) -> list[int]:
    """The recordings of a split. Without splits, all serve for training or for a test."""
    named = set(pairing.splits) - {None}
    outside = [row for row, own in enumerate(pairing.splits) if not own]
    if len(named) == 1 and (labelled := list(filter(pairing.has_labels, outside))):
        (only,) = named
        raise InputError(
            f"{recordings[pairing.splits.index(only)]} lies in a folder named like the {only} "
            f"split, but {recordings[labelled[0]]} lies in no split; rename that folder if it is "
            "no split, or else move the other recordings into one"
        )
    rows = [row for row, own in enumerate(pairing.splits) if own == split]
    if not named and split != "val":
        rows = outside
    if not rows:
        raise MissingSplitError(
            f"no recordings of the {split} split under {root}; put them in a folder called {split}"
        )
    return rows


def _boxes_of(matched: Found, classes: list[str], sensor: Size) -> list[np.ndarray]:
    """Each recording's boxes, made all at once for speed. Their ``t`` is the recording's index."""
    numbers = {name: number for number, name in enumerate(classes)}
    corners: list[float] = []
    class_ids, owners = [], []
    for index, (source, labels) in enumerate(matched):
        across, down = scale_to(sensor, labels, source.path)
        for (x1, y1, x2, y2), name in zip(labels.corners, labels.names, strict=True):
            corners.extend((x1 * across, y1 * down, x2 * across, y2 * down))
            class_ids.append(numbers[name])
            owners.append(index)
    boxes = boxes_from_corners(corners, t=owners, class_id=class_ids)
    return by_time(clipped(boxes, sensor), np.arange(len(matched)))
