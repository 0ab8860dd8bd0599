"""The EV-UAV data set: tiny drones, labelled event by event."""

from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import whole_number
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import files_of_split
from crest_plugin.datasets.segments import SegmentDataset
from crest_plugin.readers.box_arrays import WINDOW, events_to_boxes
from crest_plugin.readers.evuav import read_evuav


class EVUAV(SegmentDataset):
    """EV-UAV (Chen et al., ICCV 2025; not for commercial use). Nothing is downloaded.

    A sample is a whole recording of up to 8 s, in order of time and with ``t`` in µs. Its target
    labels each event: 1 for a drone and 0 for background.

    Args:
        root: The folder that holds ``train``, ``val`` or ``test``.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the labels.
        transforms: Applied to both.
    """

    classes = ["background", "uav"]
    sensor_size: tuple[int, int, int] = (346, 260, 2)

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        super().__init__(root, transform, target_transform, transforms)
        self.data = files_of_split(root, split, "*.npz")
        recordings = [read_evuav(Path(path)) for path in self.data]
        self._events, ids = map(list, zip(*recordings, strict=True))
        self.hold(ids)

    def events(self, index: int) -> np.ndarray:
        return self._events[index].copy()

    def boxes(self, index: int) -> np.ndarray:
        """A recording's boxes: one for each drone in each 50 ms window, at that window's end."""
        return events_to_boxes(self._events[index], self.ids[index])


class EVUAVBoxes(BoxDataset):
    """``EVUAV`` for detectors: a sample for each 50 ms window, with or without a drone.

    ``duration`` (µs) is how far a sample's events reach back from its window's end.
    """

    classes = ["uav"]
    sensor_size = EVUAV.sensor_size

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        duration: int = WINDOW,
    ) -> None:
        super().__init__(root, transform, target_transform, transforms)
        self.duration, self.samples = whole_number("duration", duration), []
        self.recordings = EVUAV(root, split)
        self.data, self._events = self.recordings.data, self.recordings._events
        self._times = [np.ascontiguousarray(events["t"]) for events in self._events]
        for index, times in enumerate(self._times):
            ends = WINDOW * np.arange(1, times.max(initial=-1) // WINDOW + 2)
            self.add_samples(index, self.recordings.boxes(index), ends)

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        first, last = np.searchsorted(self._times[recording], [start, stop])
        return self._events[recording][first:last].copy()
