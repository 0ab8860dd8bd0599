"""Anyone's data set of short recordings, each with the boxes at its end."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.durations import common_duration, timing_of
from crest_plugin.datasets.foreign import AnyDataset, Foreign, sample_of
from crest_plugin.errors import InputError
from crest_plugin.readers.box_arrays import boxes_from_corners, clipped, corners_of


class ForeignBoxes(Foreign, BoxDataset):  # type: ignore[override]
    """A label is in Prophesee's layout, or is torchvision's ``{"boxes": corners, "labels": …}``."""

    def __init__(self, dataset: AnyDataset) -> None:
        super().__init__(dataset)
        if not self.is_repeatable:
            raise InputError("the samples change from one reading to the next; use augment instead")
        self.name_classes(np.concatenate(self.targets)["class_id"].astype(np.int32))
        if size := self.stated_sensor_size():
            self.targets = [clipped(boxes, size) for boxes in self.targets]

    def events(self, index: int, duration: int | None = None) -> np.ndarray:
        return BoxDataset.events(self, index, duration)

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        events, _ = sample_of(self.original, recording)
        return events.compress((events["t"] >= start) & (events["t"] < stop))

    @cached_property
    def duration(self) -> int:  # type: ignore[override]
        """The usual length of a recording, in µs."""
        sources = [self.source(row) for row in range(len(self))]
        return common_duration(self._timings, sources) or 1

    @property
    def period(self) -> int:  # type: ignore[override]
        """Predictions follow each other without overlap."""
        return self.duration

    def _labels(self) -> list[Any]:
        labels, self._timings = [], []
        for row in range(len(self.original)):
            events, label = sample_of(self.original, row)
            if not set("xyt") <= set(events.dtype.names or ()):
                raise InputError(f"sample {row} has no events with x, y and t; boxes need them")
            self._timings.append(timing_of(events["t"]))
            labels.append(_boxes_of(label, row))
            labels[-1]["t"] = self._timings[-1].stop
        self.samples = [(row, timing.stop) for row, timing in enumerate(self._timings)]
        return labels


def _boxes_of(label: Any, row: int) -> np.ndarray:
    if isinstance(label, Mapping):
        corners, classes = _corners(label["boxes"]), np.asarray(label.get("labels", 0))
    else:
        names = label.dtype.names
        if "t" in names and len(np.unique(label["t"])) > 1:
            raise InputError(
                f"sample {row} has boxes at several times; cut it into windows, each with the "
                "boxes at its end, as crest_plugin.datasets.Gen1 does"
            )
        corners = corners_of(label)
        classes = label["class_id"] if "class_id" in names else np.asarray(0)
    is_right = corners.shape[1:] == (4,) and classes.shape in ((), (len(corners),))
    if not (is_right and np.isfinite(corners).all() and (corners[:, 2:] >= corners[:, :2]).all()):
        raise InputError(f"sample {row} needs boxes [N, 4] as x1, y1, x2, y2, and N labels")
    if classes.dtype.kind not in "iuf" or (classes % 1).any():
        raise InputError(f"sample {row} needs a class's number for each box")
    return boxes_from_corners(corners, class_id=classes.astype(np.int64))


def _corners(boxes: Any) -> np.ndarray:
    if hasattr(boxes, "format"):  # torchvision's BoundingBoxes
        from torchvision.transforms.v2.functional import convert_bounding_box_format

        boxes = convert_bounding_box_format(boxes, new_format="XYXY")
    corners = np.asarray(boxes).astype(float)
    return corners if corners.size else corners.reshape(0, 4)
