"""Names that are imported on first use."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(namespace: dict[str, Any], module_of: dict[str, str]) -> Callable[[str], Any]:
    """A module's ``__getattr__``, for names that lie in these modules of the package."""

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(f"crest_plugin.{module_of[name]}"), name)
        return namespace[name]

    return find
