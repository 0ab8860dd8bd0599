"""Prophesee's automotive detection data sets, Gen1 and 1Mpx."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES, files_of_split
from crest_plugin.errors import InputError
from crest_plugin.functional.checks import one_of, whole_number
from crest_plugin.readers.arrays import hdf5_file
from crest_plugin.readers.box_labels import boxes_from_columns, read_prophesee
from crest_plugin.readers.dat import DatFile
from crest_plugin.readers.dtype import as_events
from crest_plugin.readers.seeking import between

_GEN1, _MEGAPIXEL = (304, 240), (1280, 720)
_KINDS = {
    _GEN1: (["car", "pedestrian"], "prophesee"),
    _MEGAPIXEL: (["pedestrian", "two-wheeler", "car"], "prophesee-1mpx"),
}


class Gen1(BoxDataset):
    """Gen1 (de Tournemire et al., 2020) or 1Mpx (Perot et al., NeurIPS 2020), by the files' size.

    A sample is the events before one label time, read by seeking. Its target is that time's boxes,
    clipped to the sensor. Nothing is downloaded.

    Args:
        root: The folder that holds ``train``, ``val`` or ``test`` with ``*_td.dat`` and
            ``*_bbox.npy`` files, or the copy in ``training.h5``, ``validation.h5`` or
            ``testing.h5``.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        duration: The length of a sample, in µs.
    """

    classes, protocol = _KINDS[_GEN1]
    sensor_size = (*_GEN1, 2)

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        duration: int = 200_000,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        self.duration, self.samples = whole_number("duration", duration), []
        self._sources: list[Any] = []  # DAT files, or the names of HDF5 groups
        copy = Path(self.location_on_system, f"{SPLIT_NAMES[split][-1]}.h5")
        if copy.is_file():
            self._add_copy(copy)
        else:
            for path in files_of_split(root, split, "*_td.dat"):
                labels = Path(path.removesuffix("td.dat") + "bbox.npy")
                if not labels.is_file():
                    raise FileNotFoundError(f"{path} has no labels; put {labels.name} beside it")
                file = DatFile(Path(path))
                self._add(path, file, file.sensor_size or _GEN1, read_prophesee(labels))
        if not self.samples:
            raise InputError(f"the {split} split in {root} has no boxes; check its label files")

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        source, path = self._sources[recording], Path(self.data[recording])
        if isinstance(source, DatFile):
            return between(source, start, stop)
        with hdf5_file(path) as file:  # opened each time, since a handle must not cross a fork
            return between(_Columns(file[source]["events"], path), start, stop)

    def _add_copy(self, path: Path) -> None:
        with hdf5_file(path) as file:
            for name, group in sorted(file.items()):
                labels = group["bbox"]
                columns = {key: labels[key][:] for key in ("x", "y", "w", "h", "class_id")}
                counts = np.diff(labels["offsets"][:].astype(np.int64), prepend=0)
                columns["t"] = np.repeat(labels["t_unique"][:], counts)
                width, height = (group["events"][side][()].item() for side in ("width", "height"))
                self._add(str(path), name, (width, height), boxes_from_columns(columns))

    def _add(self, path: str, source: Any, size: tuple[int, int], boxes: np.ndarray) -> None:
        one_of(f"the sensor of {path}", size, [self.sensor_size[:2]] if self.data else _KINDS)
        self.sensor_size, (self.classes, self.protocol) = (*size, 2), _KINDS[size]
        self.add_samples(len(self.data), boxes[boxes["class_id"] < len(self.classes)])
        self.data.append(path)
        self._sources.append(source)


class _Columns:
    """The events of one HDF5 group."""

    def __init__(self, group: Any, path: Path) -> None:
        self.columns, self.path = {name: group[name] for name in "xytp"}, path

    def __len__(self) -> int:
        return len(self.columns["t"])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return as_events({name: column[rows] for name, column in self.columns.items()}, self.path)

    def times(self, rows: slice) -> np.ndarray:
        return self.columns["t"][rows]
