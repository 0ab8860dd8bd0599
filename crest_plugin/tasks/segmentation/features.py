"""A segmenter's input: one row of numbers for each event."""

from dataclasses import dataclass

import numpy as np

from crest_plugin.checks import one_of, sides_of
from crest_plugin.errors import InputError

SCENE = 8_000_000  # µs: a segmenter sees this much at once, as EV-UAV's recordings are that long
_LONGEST = 2**24 * 1000  # µs, whose milliseconds float32 holds exactly

# A neighbourhood's side in pixels, and how many milliseconds it reaches before and after.
_REACHES = {
    1: (100, 1000, 8000),
    3: (10, 50, 250, 8000),
    6: (25, 100, 500),
    12: (50, 250, 1000, 8000),
    24: (100, 500, 8000),
    48: (250, 8000),
    96: (100, 8000),
    3 * 2**15: (50,),  # the whole frame
}
_SIDES, _MILLISECONDS = np.array([(s, ms) for s in _REACHES for ms in _REACHES[s]]).T
_SCALES = np.column_stack(
    [np.log2(np.maximum(_SIDES // 3, 1)).astype(int), _SIDES > 1, _MILLISECONDS * 1000]
)
_FULL_SCALE = np.log(np.clip(_SIDES**2 * _MILLISECONDS / 10, 50, 10_000), dtype=np.float32)


@dataclass(frozen=True)
class EventFeatures:
    """Turn events into float32 rows ``[N, 4 + n_channels]``, in the events' own order.

    A row starts with the recording (0), x, y and the millisecond since the first event. Its
    channels lie in [0, 1], and start with the polarity.

    Args:
        sensor_size: ``(W, H)`` or Tonic's ``(W, H, P)``.
        counts: Add the logarithm of the count, and the share of ON, among the event's neighbours
            at 22 scales, from one pixel to the whole frame and from 20 ms to 16 s.
        axes: Add the event's place along these of ``"xyt"``. The EV-UAV paper takes all three, and
            no counts.
    """

    sensor_size: tuple[int, ...]
    counts: bool = True
    axes: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "sensor_size", sides_of("sensor_size", self.sensor_size))
        one_of("counts", self.counts, (True, False))
        for axis in self.axes if isinstance(self.axes, str | list | tuple) else [self.axes]:
            one_of("each of axes", axis, "xyt")

    @property
    def n_channels(self) -> int:
        """The number of columns after the first four."""
        return 1 + len(self.axes) + 2 * len(_SCALES) * self.counts

    @property
    def channel_names(self) -> list[str]:
        """What each of those columns holds."""
        scales = range(len(_SCALES) if self.counts else 0)
        return [
            "p",
            *self.axes,
            *(f"{kind} {scale}" for kind in ("count", "ON") for scale in scales),
        ]

    def __call__(self, events: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """The features of ``events[rows]``, whose neighbours are counted among all ``events``."""
        if not set("xytp") <= set(getattr(getattr(events, "dtype", None), "names", None) or ()):
            raise InputError("EventFeatures needs a structured array with fields x, y, t and p")
        features = np.zeros((len(events[rows]), 4 + self.n_channels), np.float32)
        if not len(features):
            return features
        self._check(events)
        x, y, t = (events[name].astype(np.int64) for name in "xyt")
        p = events["p"] > 0
        t -= t.min()
        features[:, 1:5] = np.column_stack([x[rows], y[rows], t[rows] // 1000, p[rows]])
        shares = features[:, 1:4] / (*self.sensor_size[:2], max(SCENE, t.max() + 1) / 1000)
        features[:, 5 : 5 + len(self.axes)] = shares[:, ["xyt".index(axis) for axis in self.axes]]
        if not self.counts:
            return features

        from crest_plugin.tasks.segmentation.features_kernel import (
            count_neighbours,  # imports Numba
        )

        wanted = np.arange(len(t))[rows]
        places: slice | np.ndarray = slice(None)
        if (t[1:] < t[:-1]).any():
            order = np.argsort(t, kind="stable")
            ranks = np.argsort(order)[rows]
            places = np.argsort(ranks)
            x, y, t, p, wanted = x[order], y[order], t[order], p[order], ranks[places]
        total, on = both = count_neighbours(x, y, t, p, _SCALES, wanted)
        on /= total
        np.minimum(np.log(total, out=total) / _FULL_SCALE[:, None], 1, out=total)
        features[places, 5 + len(self.axes) :] = both.reshape(-1, len(wanted)).T
        return features

    def _check(self, events: np.ndarray) -> None:
        for axis, side in zip("xy", self.sensor_size, strict=False):
            if not 0 <= events[axis].min() <= events[axis].max() < side:
                raise InputError(
                    f"events lie off the sensor: {axis} runs from {events[axis].min()} to "
                    f"{events[axis].max()}, but sensor_size is {self.sensor_size}"
                )
        if not float(events["t"].max()) - float(events["t"].min()) < _LONGEST:
            raise InputError("t holds NaN or spans over four hours of µs; cut it into windows")
