"""A simulated data set that needs no download."""

import numpy as np

from crest_plugin.checks import one_of, whole_number
from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.datasets.simulator import record

_SPLITS = ("train", "test")
_SIDE, _FRAMES, _DURATION = 32, 13, 100_000
_THRESHOLD, _NOISE_HZ = 0.25, 3.0

# Roughly the distance from a shape's centre, in units that put its outline at 1.
_DISTANCE = {
    "circle": lambda u, v: np.hypot(u, v),
    "square": lambda u, v: np.maximum(abs(u), abs(v)) / 0.85,
    "triangle": lambda u, v: np.maximum(0.866 * abs(u) + 0.5 * v, -v) / 0.65,
    "cross": lambda u, v: np.maximum(
        np.maximum(abs(u), abs(v)) / 1.15, np.minimum(abs(u), abs(v)) + 0.62
    ),
}


class MovingShapes(EventDataset):
    """Simulated events: 100 ms of a shape that drifts and turns amid noise, on a 32×32 sensor.

    Each sample is made on demand, and is fixed by its split and index.
    """

    classes = list(_DISTANCE)
    sensor_size = (_SIDE, _SIDE, 2)

    def __init__(self, size: int, split: str = "train", transform: Transform = None) -> None:
        one_of("split", split, _SPLITS)
        super().__init__("", transform)
        self.split = split
        self.targets = [index % len(self.classes) for index in range(whole_number("size", size))]

    def events(self, index: int) -> np.ndarray:
        rng = np.random.default_rng([_SPLITS.index(self.split), index % len(self)])
        time = np.linspace(-0.5, 0.5, _FRAMES)[:, None, None]
        heading, tilt = rng.uniform(0, 2 * np.pi, 2)
        travel, radius = rng.uniform(3, 7), rng.uniform(6, 9)
        centre_x, centre_y = _SIDE / 2 + rng.uniform(-4, 4, 2)
        x = np.arange(_SIDE) - centre_x - time * travel * np.cos(heading)
        y = np.arange(_SIDE)[:, None] - centre_y - time * travel * np.sin(heading)
        angle = tilt + time * rng.uniform(-0.4, 0.4)
        cos, sin = np.cos(angle) / radius, np.sin(angle) / radius
        distance = _DISTANCE[self.classes[self.targets[index]]](
            x * cos + y * sin, y * cos - x * sin
        )
        coverage = np.clip((1 - distance) * radius + 0.5, 0, 1)
        contrast = rng.uniform(0.6, 1.2) * rng.choice([-1, 1])
        return record(coverage * contrast, _DURATION, _THRESHOLD, _NOISE_HZ, rng)
