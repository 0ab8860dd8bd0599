"""An x-y-t picture of the events that a segmenter marks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crest_plugin.files import atomic_path
from crest_plugin.readers.dtype import EVENT_DTYPE

_MOST_DOTS = 20_000  # of each kind


class Trajectories:
    """Keeps an even sample of the background's and the targets' events, however many come."""

    def __init__(self) -> None:
        self._kept = [np.empty(0, EVENT_DTYPE)] * 2
        self._seen, self._every = [0, 0], [1, 1]

    def add(self, events: np.ndarray, is_target: np.ndarray) -> None:
        """Note the next events."""
        for kind in (0, 1):
            own, every = events.compress(is_target == kind), self._every[kind]
            self._kept[kind] = np.append(self._kept[kind], own[-self._seen[kind] % every :: every])
            self._seen[kind] += len(own)
            while len(self._kept[kind]) > _MOST_DOTS:
                self._kept[kind] = self._kept[kind][::2]
                self._every[kind] *= 2

    def save(self, path: Path, sensor_size: Sequence[int]) -> None:
        """Draw them."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 5.5), layout="constrained")
        axes: Any = figure.add_subplot(projection="3d", computed_zorder=False)
        origin = min((events["t"].min() for events in self._kept if len(events)), default=0)
        styles = ({"c": "0.6", "s": 0.4, "alpha": 0.35}, {"c": "#e6194b", "s": 2})
        for events, style in zip(self._kept, styles, strict=True):
            seconds = (events["t"] - origin) / 1e6
            axes.scatter(seconds, events["x"], events["y"], lw=0, depthshade=False, **style)
        axes.set(xlabel="time (s)", ylabel="x", zlabel="y")
        axes.set(ylim=(0, sensor_size[0]), zlim=(sensor_size[1], 0))
        axes.set_title(f"{self._seen[1]:,} of {sum(self._seen):,} events are marked as targets")
        axes.set_box_aspect((1.7, 1.2, 1))
        with atomic_path(path) as draft:
            figure.savefig(draft, dpi=100)
