"""Matching a data set's classes to a model's."""

from typing import Any

import numpy as np

from crest_plugin.errors import InputError


def class_numbers(dataset: Any, classes: list[str]) -> np.ndarray:
    """For each of the data set's classes, its place among ``classes``.

    Names are matched. Where one side has only numbers for names, numbers are.
    """
    unknown = [name for name in dataset.classes if name not in classes]
    if not unknown:
        return np.array([classes.index(name) for name in dataset.classes])
    is_by_number = not dataset.names_its_classes or (
        not dataset.data and all(name.isdecimal() for name in classes)
    )
    if is_by_number and len(dataset.classes) <= len(classes):
        return np.arange(len(dataset.classes))
    raise InputError(
        f"the data has the class {unknown[-1 if is_by_number else 0]!r}, but the model's are "
        f"{', '.join(classes[:20])}; rename it, or fine-tune the model"
    )


def numerals(count: int, start: int = 0) -> list[str]:
    """Names for classes that have none."""
    return [str(number) for number in range(start, count)]
