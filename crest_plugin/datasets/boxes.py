"""What the data sets with boxes share."""

import hashlib

import numpy as np

from crest_plugin.datasets.events import EventDataset
from crest_plugin.functional.boxes import WINDOW, by_time, clipped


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
