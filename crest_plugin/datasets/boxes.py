"""What the data sets with boxes share."""

import hashlib
from collections import Counter
from collections.abc import Iterable

import numpy as np

from crest_plugin.datasets.digests import digests_of_events, digests_of_files
from crest_plugin.datasets.events import EventDataset
from crest_plugin.readers.box_arrays import WINDOW, by_time, clipped

_NEVER = 2**62  # µs
_TELLING = 1000  # events


class BoxDataset(EventDataset):
    """Windows of events. A sample's target is the boxes at its end, in Prophesee's layout.

    Attributes:
        duration: The length of a sample, in µs.
        period: The time between predictions on a recording of this kind, in µs.
        protocol: How its mAP is usually counted.
        samples: Each sample's recording, as an index into ``data``, and its end in µs.
    """

    sensor_size: tuple[int, int, int]
    duration: int
    period = WINDOW
    protocol = "unfiltered"
    samples: list[tuple[int, int]]

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        """A recording's events with start ≤ t < stop."""
        raise NotImplementedError

    def events(self, index: int, duration: int | None = None) -> np.ndarray:
        """One sample's events, or those of another ``duration`` before the same end."""
        recording, end = self.samples[index]
        return self.between(recording, end - (duration or self.duration), end)

    def source(self, index: int) -> str:
        return self.data[self.samples[index][0]] if self.data else super().source(index)

    def sample_digests(self, rows: Iterable[int] | None = None) -> list[str]:
        if not self.data:
            return super().sample_digests(rows)
        samples = self.samples if rows is None else [self.samples[row] for row in rows]
        recordings = dict.fromkeys(recording for recording, _ in samples)
        sharers = Counter[str](self.data)  # one HDF5 file may hold many recordings
        alone = {index: self.data[index] for index in recordings if sharers[self.data[index]] == 1}
        starts = (self._first_events(index) for index in recordings if index not in alone)
        return digests_of_files(alone, self._all_events) + digests_of_events(starts)

    def _all_events(self, recording: int) -> np.ndarray:
        return self.between(recording, -_NEVER, _NEVER)

    def _first_events(self, recording: int) -> np.ndarray:
        """Enough of a recording's start to tell it from others."""
        stop = 10_000
        while len(events := self.between(recording, 0, stop)) < _TELLING and stop < _NEVER / 4:
            stop *= 4
        return events

    def add_samples(
        self, recording: int, boxes: np.ndarray, ends: np.ndarray | None = None
    ) -> None:
        """Add a sample for each of ``ends``, or for each time that has a box on the sensor."""
        boxes = clipped(boxes, self.sensor_size)
        ends = np.unique(boxes["t"]) if ends is None else ends
        self.samples += [(recording, end) for end in ends.tolist()]
        self.targets += by_time(boxes, ends)

    def _labels_as_text(self) -> str:
        digest = hashlib.sha256()
        for boxes in self.targets:
            digest.update(repr(boxes.tolist()).encode())
        return digest.hexdigest()
