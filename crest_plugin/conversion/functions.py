"""Finding activations that a module calls as functions, which cannot be replaced."""

import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from torch import nn

_ACTIVATIONS = "relu relu6 leaky_relu prelu rrelu elu celu selu gelu silu mish hardswish".split()


def activation_functions(module: nn.Module) -> list[str]:
    """The activations that the module's methods name, or that it holds as plain attributes."""
    own_classes = [
        cls for cls in type(module).__mro__ if not cls.__module__.startswith("torch.nn.")
    ]
    methods = [
        inspect.unwrap(member, stop=_wraps_no_function)
        for cls in own_classes
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and name != "__init__"
    ]
    named = {name for method in methods for name in _names_in(method.__code__)}
    used = {name for name in named if not _is_layer(module, name)}
    used |= {getattr(f, "__name__", "") for f in vars(module).values() if inspect.isroutine(f)}
    return [name for name in _ACTIVATIONS if name in used or f"{name}_" in used]


def _is_layer(module: nn.Module, name: str) -> bool:
    return name.rstrip("_") in _ACTIVATIONS and isinstance(getattr(module, name, None), nn.Module)


def _wraps_no_function(wrapper: Any) -> bool:
    return not inspect.isfunction(wrapper.__wrapped__)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):  # a comprehension, a lambda or an inner function
            yield from _names_in(constant)
