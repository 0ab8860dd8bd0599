"""Transforms as plain values. Only ours and Tonic's own are ever built from them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NoReturn

import numpy as np

from crest_plugin.checks import called, one_of
from crest_plugin.errors import InputError
from crest_plugin.mestor.merging import MergeSteps
from crest_plugin.mestor.transform import MESTOR
from crest_plugin.models.preprocessing import Transform, composed, is_from_tonic, steps_of

Description = dict[str, Any]

_OURS = {"MESTOR": MESTOR, "MergeSteps": MergeSteps}


@dataclass(frozen=True)
class UsersOwn:
    """Stands for a step that is users' code, which a file cannot hold."""

    name: str

    def __call__(self, *_: object) -> NoReturn:
        raise InputError(
            f"the model's transform has your own step {self.name}, which a file cannot hold; "
            "pass the whole transform to crest.load as transform=, or to a command as "
            "--transform module:name"
        )


def described(transform: Transform | None) -> list[Description]:
    """Each step as its ``name`` and settings, or only as the name of users' ``own``."""
    return [_of_step(step) for step in steps_of(transform)]


def built(descriptions: list[Description]) -> Transform | None:
    """The inverse of ``described``."""
    return composed([built_step(description) for description in descriptions])


def built_step(description: Description, sensor_size: Callable[[], Any] | None = None) -> Transform:
    """One step. If it needs a ``sensor_size`` and states none, it gets this function's result."""
    if "own" in description:
        return UsersOwn(str(description["own"]))
    settings = {key: _as_tuples(setting) for key, setting in description.items() if key != "name"}
    kind = _kind_named(description.get("name"))
    takes_size = any(field.name == "sensor_size" for field in fields(kind))
    if sensor_size and takes_size and "sensor_size" not in settings:
        settings["sensor_size"] = sensor_size()
    return called(kind, f"the settings of {kind.__name__}", **settings)


def _kind_named(name: Any) -> Any:
    if name in tuple(_OURS):  # a damaged file's name may be unhashable
        return _OURS[name]
    from tonic import transforms  # slow to import

    kinds = {
        name: kind
        for name, kind in vars(transforms).items()
        if is_dataclass(kind) and kind.__module__ == transforms.__name__
    }
    one_of("a transform's name", name, [*_OURS, *kinds])
    return kinds[name]


def _of_step(step: Any) -> Description:
    if isinstance(step, UsersOwn):
        return {"own": step.name}
    if type(step) in _OURS.values() or (is_from_tonic(step) and is_dataclass(step)):
        settings = {field.name: getattr(step, field.name) for field in fields(step)}
        if all(map(_is_plain, settings.values())):
            return {"name": type(step).__name__, **{k: _as_lists(v) for k, v in settings.items()}}
    return {"own": getattr(step, "__name__", type(step).__name__)}


def _is_plain(setting: Any) -> bool:
    if isinstance(setting, list | tuple | np.ndarray):
        return all(map(_is_plain, setting))
    return setting is None or isinstance(setting, int | float | str | np.number | np.bool_)


def _as_lists(setting: Any) -> Any:
    if isinstance(setting, list | tuple | np.ndarray):
        return list(map(_as_lists, setting))
    return setting.item() if isinstance(setting, np.generic) else setting


def _as_tuples(setting: Any) -> Any:
    return tuple(map(_as_tuples, setting)) if isinstance(setting, list) else setting
