"""Users' functions and objects as plain values, which change when they are edited."""

import dis
import inspect
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

import numpy as np
from torch import Tensor, nn

from crest_plugin.models.preprocessing import Transform
from crest_plugin.storage.transforms import described

_CONSTANTS = (bool, int, float, str, tuple, np.generic)
_DEEPEST = 8  # which also ends a function that calls itself


def of_steps(steps: list[Transform]) -> list[Any]:
    """A transform's steps. Ours and Tonic's are told by their settings alone."""
    descriptions = [described(step)[0] for step in steps]
    return [_plain(s) if "own" in d else d for s, d in zip(steps, descriptions, strict=True)]


def of_network(build: Any, network: nn.Module) -> list[Any]:
    """The function that builds it, and each layer's ``forward`` and plain attributes."""
    layers = [(type(layer).forward, _constants(vars(layer))) for layer in network.modules()]
    return [_plain(build), *map(_plain, layers)]


def _plain(value: Any, depth: int = _DEEPEST) -> Any:
    """No address, path or line number is in it, since those change from one day to the next."""
    if isinstance(value, np.ndarray | Tensor):
        return value.tolist()
    if value is None or isinstance(value, int | float | str | bytes | np.generic):
        return repr(value)
    return [_plain(part, depth - 1) for part in _parts(value)] if depth else None


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | dict):
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, _constants(getattr(value.__self__, "__dict__", {}))]
    if inspect.isfunction(value):
        return [value.__code__, value.__defaults__, *_read_by(value).items()]
    if inspect.isclass(value):
        return [inspect.getattr_static(value, "__init__")]
    if not callable(value):
        return []
    attributes = getattr(value, "__dict__", {})
    method = getattr(type(value), "forward", type(value).__call__)
    return [getattr(value, "__name__", None), method, *sorted(_public(attributes).items())]


def _read_by(function: Any) -> dict[str, Any]:
    """The constants around it, and the functions beside it. A list there may be a mere log."""
    around = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            around[name] = cell.cell_contents
    around |= {name: function.__globals__.get(name) for name in _names_in(function.__code__)}
    functions = {name: found for name, found in around.items() if inspect.isfunction(found)}
    beside = {name: own for name, own in functions.items() if own.__module__ == function.__module__}
    return _constants(around) | beside


def _names_in(code: CodeType) -> list[str]:
    """The globals that it reads, also in its comprehensions and lambdas."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*own, *(name for names in inner for name in names)]


def _constants(named: dict[str, Any]) -> dict[str, Any]:
    return {name: own for name, own in _public(named).items() if isinstance(own, _CONSTANTS)}


def _public(named: dict[str, Any]) -> dict[str, Any]:
    return {name: own for name, own in named.items() if not name.startswith("_")}
