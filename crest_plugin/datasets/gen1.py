"""Prophesee's automotive detection data sets, Gen1 and 1Mpx."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crest_plugin.checks import one_of, whole_number
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import files_of_split
from crest_plugin.errors import InputError
from crest_plugin.readers.arrays import hdf5_file
from crest_plugin.readers.box_arrays import clipped
from crest_plugin.readers.box_labels import boxes_from_columns, read_prophesee
from crest_plugin.readers.dat import DatFile
from crest_plugin.readers.dtype import as_events
from crest_plugin.readers.records import on_sensor
from crest_plugin.readers.seeking import between


class _Kind(NamedTuple):
    classes: list[str]
    protocol: str
    least_side: int  # of a box to train on, in pixels
    least_diagonal: int


_GEN1, _MEGAPIXEL = (304, 240), (1280, 720)
_KINDS = {
    _GEN1: _Kind(["car", "pedestrian"], "prophesee", 10, 30),
    _MEGAPIXEL: _Kind(["pedestrian", "two-wheeler", "car"], "prophesee-1mpx", 5, 0),
}
_COPIES = {"train": "training.h5", "val": "validation.h5", "test": "testing.h5"}
_ENDINGS = ("_td.dat", "_td.dat.h5", "_td.h5")  # in order of preference
_FIRST_TRAINING_LABEL = 100_000  # µs
_LEAST_LABEL_GAP = 98_000  # µs: 10 Hz, less the labels' jitter


class Gen1(BoxDataset):
    """Gen1 (de Tournemire et al., 2020) or 1Mpx (Perot et al., NeurIPS 2020), by the files' size.

    A sample is the events before one label time, read by seeking. Its target is that time's boxes,
    clipped to the sensor. Events off the sensor are dropped. Nothing is downloaded.

    Args:
        root: The folder that holds ``train``, ``val`` or ``test`` with ``*_bbox.npy`` files
            beside ``*_td.dat``, ``*_td.dat.h5`` or ``*_td.h5``; or the copy in ``training.h5``,
            ``validation.h5`` or ``testing.h5``.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        duration: The length of a sample, in µs.
        filter_labels: Thin the label times to 10 Hz, and leave tiny and frame-wide boxes out of
            the training split, as RVT does (Gehrig and Scaramuzza, CVPR 2023). The other splits
            keep those boxes, so that the protocol alone decides which are scored.
    """

    classes, protocol = _KINDS[_GEN1].classes, _KINDS[_GEN1].protocol
    sensor_size = (*_GEN1, 2)

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        duration: int = 200_000,
        filter_labels: bool = True,
    ) -> None:
        one_of("split", split, _COPIES)
        super().__init__(root, transform, target_transform, transforms)
        self.duration, self.samples = whole_number("duration", duration), []
        self.filter_labels, self._is_training = filter_labels, split == "train"
        self._sources: list[DatFile | str] = []  # or the names of HDF5 groups of events
        copy = Path(self.location_on_system, _COPIES[split])
        if copy.is_file():
            self._add_copy(copy)
        else:
            for labels, path in _recordings(root, split).items():
                self._add_file(path, labels)
        if not self.samples:
            cause = " large enough to train on" if filter_labels and self._is_training else ""
            raise InputError(
                f"the {split} split in {root} has no boxes{cause}; check its label files"
            )

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        source, path = self._sources[recording], Path(self.data[recording])
        if isinstance(source, DatFile):
            events = between(source, start, stop)
        else:
            with hdf5_file(path) as file:  # opened each time, since a handle must not cross a fork
                events = between(_Columns(file[source], path), start, stop)
        return on_sensor(events, self.sensor_size)

    def _add_file(self, path: Path, labels: Path) -> None:
        if not labels.is_file():
            raise FileNotFoundError(f"{path} has no labels; put {labels.name} beside it")
        boxes = read_prophesee(labels)
        if path.suffix == ".dat":
            source = DatFile(path)
            self._add(path, source, _sensor_of(source), boxes)
        else:
            with hdf5_file(path) as file:
                size = _sensor_of(_Columns(file["events"], path))
            self._add(path, "events", size, boxes)

    def _add_copy(self, path: Path) -> None:
        with hdf5_file(path) as file:
            for name, group in sorted(file.items()):
                labels = group["bbox"]
                columns = {key: labels[key][:] for key in ("x", "y", "w", "h", "class_id")}
                counts = np.diff(labels["offsets"][:].astype(np.int64), prepend=0)
                columns["t"] = np.repeat(labels["t_unique"][:], counts)
                size = _sensor_of(_Columns(group["events"], path))
                self._add(path, f"{name}/events", size, boxes_from_columns(columns))

    def _add(
        self, path: Path, source: DatFile | str, size: tuple[int, int], boxes: np.ndarray
    ) -> None:
        one_of(f"the sensor of {path}", size, [self.sensor_size[:2]] if self.data else _KINDS)
        kind = _KINDS[size]
        self.sensor_size, self.classes, self.protocol = (*size, 2), kind.classes, kind.protocol
        boxes = boxes[boxes["class_id"] < len(self.classes)]
        if self.filter_labels:
            boxes = clipped(boxes, size)
            boxes = _thinned(_fit_to_train_on(boxes, size) if self._is_training else boxes)
        self.add_samples(len(self.data), boxes)
        self.data.append(str(path))
        self._sources.append(source)


def _recordings(root: str | PathLike[str], split: str) -> dict[Path, Path]:
    """One file of events for each file of labels, by the latter."""
    found: dict[Path, Path] = {}
    paths = files_of_split(root, split, "*_td.*")
    for ending in _ENDINGS:
        for path in paths:
            if path.endswith(ending):
                found.setdefault(Path(path.removesuffix(ending) + "_bbox.npy"), Path(path))
    if not found:
        raise InputError(f"{paths[0]} ends in none of {', '.join(_ENDINGS)}; unpack or rename it")
    return found


def _sensor_of(source: "DatFile | _Columns") -> tuple[int, int]:
    """The stated sensor, or else the one that the first events fill."""
    if source.sensor_size:
        return source.sensor_size
    events = source[:10_000]
    return _GEN1 if len(on_sensor(events, _GEN1)) >= len(events) / 2 else _MEGAPIXEL


def _fit_to_train_on(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Without tiny boxes, those that span the frame by mistake, and those before most events."""
    kind, w, h = _KINDS[size], boxes["w"], boxes["h"]
    is_large = (np.minimum(w, h) >= kind.least_side) & (w * w + h * h >= kind.least_diagonal**2)
    return boxes[is_large & (w <= size[0] * 9 // 10) & (boxes["t"] >= _FIRST_TRAINING_LABEL)]


def _thinned(boxes: np.ndarray) -> np.ndarray:
    """The boxes of at most ten times a second."""
    kept: list[int] = []
    for time in np.unique(boxes["t"]).tolist():
        if not kept or time - kept[-1] >= _LEAST_LABEL_GAP:
            kept.append(time)
    return boxes[np.isin(boxes["t"], kept)]


class _Columns:
    """The events of one HDF5 group."""

    def __init__(self, group: Any, path: Path) -> None:
        self.group, self.path = group, path
        self.columns = {name: group[name] for name in "xytp"}

    @property
    def sensor_size(self) -> tuple[int, int] | None:
        if "width" in self.group and "height" in self.group:
            return self.group["width"][()].item(), self.group["height"][()].item()
        return None

    def __len__(self) -> int:
        return len(self.columns["t"])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return as_events({name: column[rows] for name, column in self.columns.items()}, self.path)

    def times(self, rows: slice) -> np.ndarray:
        return self.columns["t"][rows]
