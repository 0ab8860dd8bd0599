"""NeRDD, through Tonic."""

import sys
from bisect import bisect_left
from contextlib import redirect_stdout
from os import PathLike
from pathlib import Path

import numpy as np
import tonic
from tqdm.auto import tqdm

from crest_plugin.cache import cache_folder, cache_key
from crest_plugin.checks import one_of, whole_number
from crest_plugin.datasets.boxes import BoxDataset
from crest_plugin.datasets.events import Transform
from crest_plugin.datasets.files import SPLIT_NAMES
from crest_plugin.files import atomic_path
from crest_plugin.readers.box_arrays import boxes_from_corners
from crest_plugin.readers.dtype import as_events

# Its makers give no splits. Scenes take these in turn, so that each split sees each place.
_SPLIT_OF_SCENE = ("train",) * 4 + ("val",) + ("train",) * 4 + ("test",)


class NeRDD(BoxDataset):
    """NeRDD (Magrini et al., ECCV Workshops 2024): drones at 1280×720. Nothing is downloaded.

    Tonic loads whole scenes, so each is copied once to the cache folder, where it can be read by
    seeking. A sample is the events before one label time.

    Args:
        root: The folder that holds ``DATA`` or ``NeRDD.zip``, as for Tonic's ``NERDD``.
        split: ``"train"``, ``"val"`` (every tenth scene from the fifth) or ``"test"`` (from the
            tenth).
        transform: Applied to the events.
        target_transform: Applied to the boxes.
        transforms: Applied to both.
        duration: The length of a sample, in µs.
    """

    classes = ["drone"]
    sensor_size = (1280, 720, 2)
    period = 33_333

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
        duration: int = 100_000,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        self.duration, self.samples = whole_number("duration", duration), []
        with redirect_stdout(sys.stderr):  # Tonic prints, and --json must stand alone
            scenes = tonic.datasets.NERDD(self.location_on_system)
        order = sorted(range(len(scenes)), key=lambda index: scenes.data[index][2:])
        own = [index for place, index in enumerate(order) if _SPLIT_OF_SCENE[place % 10] == split]
        self._copies = [_copied(scenes, index) for index in tqdm(own, leave=False, disable=None)]
        self.data = [scenes.data[index][0] for index in own]
        for recording, copy in enumerate(self._copies):
            self.add_samples(recording, np.load(copy.with_suffix(".boxes.npy")))

    def between(self, recording: int, start: int, stop: int) -> np.ndarray:
        events = np.load(self._copies[recording], mmap_mode="r")
        times = events["t"]  # searchsorted would copy the whole column
        return np.array(events[bisect_left(times, start) : bisect_left(times, stop)])


def _copied(scenes: tonic.Dataset, index: int) -> Path:
    files = scenes.data[index][:2]
    path = cache_folder() / f"nerdd-{cache_key(files)}.npy"
    if not (path.exists() and path.with_suffix(".boxes.npy").exists()):
        events, target = scenes[index]
        labels = np.unique(target["bboxes"].reshape(-1, 5), axis=0)  # seconds, then corners
        boxes = boxes_from_corners(labels[:, 1:], t=np.rint(labels[:, 0].astype(np.float64) * 1e6))
        events = as_events(events, files[0]).take(np.argsort(events["t"], kind="stable"))
        for copy, array in {path.with_suffix(".boxes.npy"): boxes, path: events}.items():
            with atomic_path(copy) as draft:
                np.save(draft, array)
    return path
