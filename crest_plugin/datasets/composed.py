"""Street scenes composed of real N-CARS crops, to compare detectors without Gen1."""

from collections.abc import Iterable
from os import PathLike

import numpy as np

from crest_plugin.checks import one_of, whole_number
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES
from crest_plugin.datasets.ncars import NCARS
from crest_plugin.datasets.splits import hold_out
from crest_plugin.readers.box_arrays import boxes_from_corners
from crest_plugin.readers.recording import extent_of

_SCENES = {"train": 4000, "val": 400, "test": 1000}
_VALIDATION_SHARE = 0.1
_BACKGROUNDS, _MOST_CARS = 6, 3  # crops in a scene

Placed = tuple[int, int, int, int, int]  # a crop's index, and its corners x1, y1, x2, y2


class ComposedStreets(BoxDataset):
    """Composed scenes: up to three cars in front of six background crops, on 192×128 pixels.

    Each split draws on its own crops: validation on blocks held out of N-CARS's training split.
    A car's box is the extent of its crop.

    Args:
        root: N-CARS's folder.
        split: ``"train"``, ``"val"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        scenes: Their number; by default 4,000, 400 or 1,000.
        seed: Decides the crops and their places.
    """

    classes = ["car"]
    sensor_size = (192, 128, 2)
    duration = period = 100_000

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        scenes: int | None = None,
        seed: int = 0,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        self.crops = NCARS(root, "test" if split == "test" else "train")
        rows = np.arange(len(self.crops))
        if split != "test":
            rows = hold_out(self.crops.targets, _VALIDATION_SHARE)[split == "val"]
        is_car = np.take(self.crops.targets, rows) == NCARS.classes.index("cars")
        rng = np.random.default_rng([seed, list(SPLIT_NAMES).index(split)])
        self.samples = []
        self.scenes: list[tuple[list[Placed], list[Placed]]] = []
        for scene in range(whole_number("scenes", _SCENES[split] if scenes is None else scenes)):
            behind = [self._placed(row, rng) for row in rng.choice(rows[~is_car], _BACKGROUNDS)]
            cars: list[Placed] = []
            for row in rng.choice(rows[is_car], _MOST_CARS):
                car = self._placed(row, rng)
                cars += [] if any(_overlap(car, other) for other in cars) else [car]
            self.scenes.append((behind, cars))
            self.add_samples(scene, boxes_from_corners([c[1:] for c in cars], t=self.duration))

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        behind, cars = self.scenes[recording]
        hidden = np.zeros(self.sensor_size[:2], bool)
        for _, x1, y1, x2, y2 in cars:
            hidden[x1:x2, y1:y2] = True
        background = np.concatenate(list(map(self._moved, behind)))
        shown = background.compress(~hidden[background["x"], background["y"]])
        events = np.concatenate([shown, *map(self._moved, cars)])
        events = events.take(np.argsort(events["t"], kind="stable"))
        return events[slice(*np.searchsorted(events["t"], [start, stop]))]

    def sample_digests(self, rows: Iterable[int] | None = None) -> list[str]:
        """Those of the crops that the scenes are made of."""
        samples = self.samples if rows is None else [self.samples[row] for row in rows]
        scenes = [self.scenes[scene] for scene, _ in samples]
        crops = {crop[0] for behind, cars in scenes for crop in behind + cars}
        return self.crops.sample_digests(sorted(crops))

    def _placed(self, row: int, rng: np.random.Generator) -> Placed:
        size = extent_of(self.crops.events(row))
        x, y = rng.integers(np.subtract(self.sensor_size[:2], size) + 1)
        return row, x, y, x + size[0], y + size[1]

    def _moved(self, crop: Placed) -> np.ndarray:
        events = self.crops.events(crop[0])
        events["x"] += crop[1]
        events["y"] += crop[2]
        return events


def _overlap(a: Placed, b: Placed) -> bool:
    return a[1] < b[3] and b[1] < a[3] and a[2] < b[4] and b[2] < a[4]
