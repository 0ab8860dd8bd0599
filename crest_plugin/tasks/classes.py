"""Matching a data set's classes to a model's."""

from typing import TYPE_CHECKING

import numpy as np

from crest_plugin.errors import InputError

if TYPE_CHECKING:
    from crest_plugin.datasets.events import EventDataset


def class_numbers(dataset: "EventDataset", classes: list[str]) -> np.ndarray:
    """For each of the data set's classes, its place among ``classes``.

    Names are matched. Where one side has only numbers for names, numbers are.
    """
    own = dataset.classes
    unknown = [name for name in own if name not in classes]
    if dataset.names_its_classes and not unknown:
        return np.array([classes.index(name) for name in own])
    # Names get their numbers by sorting, which a missing class would shift.
    has_same_order = dataset.numbers_its_classes or len(own) == len(unknown) == len(classes)
    has_numerals = numerals(len(classes)) in (classes, own)
    is_by_number = not dataset.names_its_classes or (has_same_order and has_numerals)
    if is_by_number and len(own) <= len(classes):
        return np.arange(len(own))
    raise InputError(
        f"the data has the class {own[-1] if is_by_number else unknown[0]!r}, but the model's are "
        f"{', '.join(classes[:20])}; rename it, or fine-tune the model"
    )


def numerals(count: int, start: int = 0) -> list[str]:
    """Names for classes that have none."""
    return [str(number) for number in range(start, count)]
