"""Users' own recordings in which each event has a label."""

from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import one_of, sides_of
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError, files_under, splits_of
from crest_plugin.datasets.segments import SegmentDataset, checked_ids
from crest_plugin.errors import InputError
from crest_plugin.readers.hints import HDF5_SUFFIXES, NUMPY_SUFFIXES, TEXT_SUFFIXES, Hints
from crest_plugin.readers.recording import Recording, extent_of
from crest_plugin.readers.recordings import open_recording
from crest_plugin.readers.text import is_table

_LABELS = ("label", "labels")
_IDS = ("target_id", "track_id", "id", "ids", "name")  # the last is EV-UAV's
_PREDICTED_BOXES = "boxes.npy"  # which crest predict writes beside the events


class LabelledFolders(SegmentDataset):
    """Tables of events with a ``label`` for each: 0 for background, and any other for a target.

    Files may lie at any depth below a folder such as ``train``, ``val`` or ``test``. They are
    ``.npz``, ``.npy``, HDF5 or text with a header, and ``label`` is a column or an array beside the
    events. A ``target_id``, ``track_id``, ``id`` or ``name`` tells targets apart for Pd; without
    one, the label does. EV-UAV's files and those of ``crest predict`` are such tables.

    A sample is a whole recording in order of time, and a 0 or 1 for each event. All are held in
    memory.

    Args:
        root: The data set's folder.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the labels.
        transforms: Applied to both.
        sensor_size: ``(W, H)``. By default the smallest that holds the recordings of all splits.
        columns: As for ``read_events``, like ``time_unit`` and ``group``.

    Example:
        >>> model = crest.fit("ev-spsegnet", LabelledFolders("birds", "train"))
    """

    _by_sample = ("data", "targets", "ids", "_events")

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        sensor_size: tuple[int, ...] | None = None,
        *,
        columns: str | None = None,
        time_unit: str | None = None,
        group: str | None = None,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        self.hints = Hints(columns, time_unit, group)
        self._given = None if sensor_size is None else sides_of("sensor_size", sensor_size)[:2]
        root = Path(root).expanduser()
        paths = list(filter(_may_hold_events, files_under(root)))
        splits = dict(zip(paths, splits_of(paths, root), strict=True))
        self.data = [str(path) for path in paths if splits[path] == split]
        self._others = [path for path in paths if splits[path] not in (None, split)]
        if not self.data:
            raise MissingSplitError(
                f"no labelled tables of the {split} split under {root}; put them in a folder "
                f"called {split}"
            )
        self._events, ids = zip(*map(self._read, self.data), strict=True)
        self.hold(list(ids))

    @cached_property
    def sensor_size(self) -> tuple[int, int, int]:  # type: ignore[override]
        """The one that was given, or else the smallest that holds the recordings of all splits."""
        if size := self.stated_sensor_size():
            return size
        extents = [self._open(path).extent() for path in self._others]
        extents += [
            self._open(path).sensor_size or extent_of(events)
            for path, events in zip(self.data, self._events, strict=True)
        ]
        width, height = np.max(extents, axis=0).tolist()
        return width, height, 2

    def stated_sensor_size(self) -> tuple[int, int, int] | None:
        return (self._given[0], self._given[1], 2) if self._given else None

    def events(self, index: int) -> np.ndarray:
        return self._events[index].copy()

    def _open(self, path: str | Path) -> Recording:
        return open_recording(path, self.hints.for_file(path))

    def _read(self, path: str) -> tuple[np.ndarray, np.ndarray]:
        """The events in order of time, and each one's target id."""
        recording = self._open(path)
        events, columns = recording.events(), recording.other_columns((*_LABELS, *_IDS))
        label = next((name for name in _LABELS if name in columns), None)
        target = next((name for name in _IDS if name in columns), None)
        if label is None:
            raise InputError(f"{path} has no column or array called label; give each event one")
        width, height = extent_of(events)
        if self._given and (width > self._given[0] or height > self._given[1]):
            raise InputError(
                f"{path} is {width}×{height}, but sensor_size is {self._given}; train or "
                "fine-tune a model at the data's size"
            )
        ids = checked_ids(columns[label], len(events), f"the {label} of {path}")
        if target:  # the label decides what is a target, and its id may be any number
            own = _one_each(columns[target], len(events), path)
            numbers = np.unique(own, return_inverse=True)[1] + 1
            ids = np.where(ids != 0, numbers, 0).astype(np.int32)
        order = np.argsort(events["t"], kind="stable")
        return events.take(order), ids[order]


def _one_each(ids: np.ndarray, count: int, path: str) -> np.ndarray:
    if ids.shape != (count,) or ids.dtype.kind not in "iufb":
        raise InputError(f"{path} needs a number as id for each of its {count:,} events, or no ids")
    return ids


def _may_hold_events(path: Path) -> bool:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return is_table(path)
    return path.suffix.lower() in NUMPY_SUFFIXES + HDF5_SUFFIXES and path.name != _PREDICTED_BOXES
