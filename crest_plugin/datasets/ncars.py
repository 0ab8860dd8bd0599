"""The N-CARS data set."""

from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.functional.checks import one_of
from crest_plugin.readers.dat import DatFile


class NCARS(EventDataset):
    """N-CARS (Sironi et al., CVPR 2018): 100 ms crops of cars and of background, from Prophesee.

    Crops vary in size up to 120×100, so ``sensor_size`` is ``None``. Nothing is downloaded.

    Args:
        root: The folder that holds ``n-cars_train`` or ``n-cars_test``.
        split: ``"train"`` or ``"test"``.
        transform: Applied to the events.
        target_transform: Applied to the class index.
        transforms: Applied to both.
    """

    classes = ["background", "cars"]

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        one_of("split", split, ("train", "test"))
        super().__init__(root, transform, target_transform, transforms)
        self.folder_name = f"n-cars_{split}"
        for target, name in enumerate(self.classes):
            folder = Path(self.location_on_system, self.folder_name, name)
            files = sorted(map(str, folder.glob("[!.]*.dat")))  # macOS leaves ._ files beside them
            if not files:
                raise FileNotFoundError(
                    f"no .dat files in {folder}; give the folder that holds {self.folder_name}"
                )
            self.data += files
            self.targets += [target] * len(files)

    def events(self, index: int) -> np.ndarray:
        return DatFile(Path(self.data[index]))[:]
