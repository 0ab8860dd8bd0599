"""Telling a data set's own transform from its events, so that the model can take it along."""

import inspect
import re
from contextlib import suppress
from copy import copy, deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tonic
from torch.utils.data import ConcatDataset, Subset

from crest_plugin.datasets.foreign import AnyDataset, as_array, sample_of
from crest_plugin.models.preprocessing import (
    Transform,
    composed,
    is_events,
    steps_of,
    without_augmentation,
)

_ADDRESS = re.compile(r" at 0x\w+")


class Separated(NamedTuple):
    """A data set of events, and the steps that were taken off it.

    Or one that still gives frames, as a cache does, and the steps that made those, if known.
    """

    dataset: AnyDataset
    steps: list[Transform]


def separated(dataset: AnyDataset) -> Separated:
    """The data set and its transform. It is not changed."""
    if type(dataset) is Subset:
        inner, steps = separated(dataset.dataset)  # type: ignore[arg-type]
        return Separated(Subset(inner, dataset.indices), steps)  # type: ignore[arg-type]
    if type(dataset) is ConcatDataset:
        return _of_parts(dataset)
    if isinstance(dataset, tonic.DiskCachedDataset | tonic.MemoryCachedDataset):
        return _of_cache(dataset)
    return _of_plain(dataset)


def as_the_model_reads(dataset: AnyDataset, transform: Transform | None) -> AnyDataset:
    """The data set, less a transform of its own with which the model's ``transform`` starts."""
    bare, steps = separated(dataset)
    kept = steps_of(without_augmentation(composed(steps)))
    return bare if starts_with(steps_of(transform), kept) else dataset


def starts_with(steps: list[Transform], start: list[Transform]) -> bool:
    """Whether these steps begin with the same as ``start``, or with others made alike."""
    return list(map(_settings, steps[: len(start)])) == list(map(_settings, start))


def _settings(step: Any) -> str:
    """What is equal for two steps that were written and set alike."""
    if inspect.isfunction(step):
        code, captured = step.__code__, [cell.cell_contents for cell in step.__closure__ or ()]
        step = (code.co_code, code.co_names, code.co_consts, step.__defaults__, captured)
    elif type(step).__repr__ is object.__repr__:
        step = (type(step), getattr(step, "__dict__", None))
    return _ADDRESS.sub("", repr(step))


def _of_parts(dataset: ConcatDataset) -> Separated:
    parts = [separated(part) for part in dataset.datasets]  # type: ignore[arg-type]
    steps = parts[0].steps
    if all(len(part.steps) == len(steps) and starts_with(part.steps, steps) for part in parts):
        return Separated(ConcatDataset([part.dataset for part in parts]), steps)  # type: ignore[misc]
    return Separated(dataset, [])


def _of_cache(cache: Any) -> Separated:
    inner = Separated(cache, []) if cache.dataset is None else separated(cache.dataset)
    if not inner.steps:
        return _of_plain(cache)
    steps = inner.steps + steps_of(cache.transform)
    if not is_events(sample_of(cache, 0)[0]):
        return Separated(cache, steps)
    # It holds events that are changed already, which the model's transform would change again.
    changes_labels = cache.target_transform or cache.transforms
    return Separated(cache, []) if changes_labels else Separated(inner.dataset, steps)


def _of_plain(dataset: Any) -> Separated:
    transform = getattr(dataset, "__dict__", {}).get("transform")
    if not callable(transform) or not _only_transforms_events(dataset):
        return Separated(dataset, [])
    for stand_in in (None, np.asarray):  # it may call its transform without asking if it has one
        bare = copy(dataset)
        bare.transform = stand_in
        with suppress(Exception):  # or go on to do what only frames allow
            if is_events(sample_of(bare, 0)[0]):
                return Separated(bare, steps_of(transform))
    gives_frames = not is_events(sample_of(dataset, 0)[0])
    return Separated(dataset, steps_of(transform) if gives_frames else [])


def _only_transforms_events(dataset: Any) -> bool:
    """Whether a sample is just what the data set's transform makes of events."""
    calls: list[tuple[Any, Any]] = []
    watched = copy(dataset)
    watched.transform = partial(_noted, calls, dataset.transform)
    sample, _ = sample_of(watched, 0)
    if len(calls) != 1:
        return False
    given, made = calls[0]
    return is_events(given) and np.array_equal(as_array(made), sample)


def _noted(calls: list[tuple[Any, Any]], transform: Transform, *sample: Any) -> Any:
    made = transform(*sample)
    if len(sample) == 1:
        calls.append((sample[0], deepcopy(made)))
    return made
