"""What the data sets share whose every event has a label."""

from typing import Any

import numpy as np

from crest_plugin.datasets.events import EventDataset
from crest_plugin.errors import InputError


class SegmentDataset(EventDataset):
    """A sample's target is 1 for each event of a target, and 0 for background.

    Attributes:
        ids: For each sample, the target of each event as a number, or 0 for background.
    """

    classes = ["background", "target"]
    ids: list[np.ndarray]

    def hold(self, ids: list[np.ndarray]) -> None:
        """Set ``ids``, and the ``targets`` that follow from them."""
        self.ids, self.targets = ids, [(own != 0).astype(np.int64) for own in ids]

    def _labels_as_text(self) -> str:
        return repr([int(labels.sum()) for labels in self.targets])


def checked_ids(labels: Any, count: int, source: str) -> np.ndarray:
    """The labels of ``count`` events, as int32."""
    ids = np.asarray(labels)
    is_numbers = ids.shape in ((count,), (count, 1)) and ids.dtype.kind in "iufb"
    if not is_numbers or (ids % 1).any() or (ids < 0).any():
        raise InputError(
            f"{source} must be a whole number from 0 for each of {count:,} events, with 0 for "
            f"background, not {ids.dtype} {list(ids.shape)}"
        )
    return ids.ravel().astype(np.int32)
