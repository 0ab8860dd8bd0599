"""The N-CARS data set."""

from os import PathLike
from pathlib import Path

import numpy as np

from crest_plugin.checks import one_of
from crest_plugin.datasets.events import EventDataset, Transform
from crest_plugin.datasets.files import SPLIT_NAMES, MissingSplitError, folders_in, split_folders
from crest_plugin.readers.dat import DatFile


class NCARS(EventDataset):
    """N-CARS (Sironi et al., CVPR 2018): 100 ms crops of cars and of background, from Prophesee.

    Crops vary in size up to 120×100, so ``sensor_size`` is ``None``. Nothing is downloaded.

    Args:
        root: The folder that holds ``n-cars_train`` or ``n-cars_test``.
        split: ``"train"`` or ``"test"``, or ``"val"`` if you made such a folder.
        transform: Applied to the events.
        target_transform: Applied to the class index.
        transforms: Applied to both.
    """

    classes = ["background", "cars"]
    _by_sample = ("data", "targets")

    def __init__(
        self,
        root: str | PathLike[str],
        split: str = "train",
        transform: Transform = None,
        target_transform: Transform = None,
        transforms: Transform = None,
    ) -> None:
        one_of("split", split, SPLIT_NAMES)
        super().__init__(root, transform, target_transform, transforms)
        root = Path(self.location_on_system)
        subfolders = folders_in(root) if root.is_dir() else []
        names = [f.name for f in subfolders if any((f / name).is_dir() for name in self.classes)]
        own = [name for name, folder in split_folders(names).items() if folder.split == split]
        if not own:
            raise MissingSplitError(
                f"{root} has no {split} split of N-CARS; give the folder that holds n-cars_{split}"
            )
        self.folder_name = own[0]
        for target, name in enumerate(self.classes):
            for folder in (root / parent / name for parent in own):
                files = sorted(map(str, folder.glob("[!.]*.dat")))  # not macOS's ._ files
                if not files:
                    raise FileNotFoundError(f"no .dat files in {folder}; unpack N-CARS again")
                self.data += files
                self.targets += [target] * len(files)

    def events(self, index: int) -> np.ndarray:
        return DatFile(Path(self.data[index]))[:]
