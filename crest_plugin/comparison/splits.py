"""The data of a comparison: what to train on, to choose on and to test on."""

from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from crest_plugin.datasets.files import MissingSplitError
from crest_plugin.datasets.splits import hold_out
from crest_plugin.errors import InputError
from crest_plugin.workflows.data import Source
from crest_plugin.workflows.preparation import Preparation

_TEST_SHARE = 0.2


class Splits(NamedTuple):
    """Without ``validation``, the recipe says where that comes from.

    ``is_held_out`` tells that the test data was cut from the folder of the training data.
    """

    train: Source
    validation: Source | None
    test: Source
    is_held_out: bool = False


def splits_of(
    preparation: Preparation, train: Source, validation: Source | None, test: Source | None
) -> Splits:
    """With no ``test``, a folder's own test split, or else blocks of its training split."""
    if test is not None:
        return Splits(train, validation, test)
    if not isinstance(train, str | PathLike):
        raise InputError("give test data too; only a folder has a test split of its own")
    dataset, task = preparation.dataset, preparation.task
    with suppress(MissingSplitError):
        own = preparation.folder(Path(train)).split("test", task, preparation.origin)
        is_whole_folder = dataset.data and getattr(own, "data", None) == dataset.data
        if not is_whole_folder:
            return Splits(train, validation, train)
    kept, held = hold_out(task.strata(dataset), _TEST_SHARE)
    return Splits(dataset.part(kept), preparation.validation, dataset.part(held), True)
