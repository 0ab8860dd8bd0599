"""Between a model's layers and the names that a user gives for them."""

from collections.abc import Collection, Iterable

from torch import nn

from crest_plugin.conversion.replacements import is_candidate
from crest_plugin.errors import InputError


def named(model: nn.Module, argument: str, names: str | Iterable[str]) -> list[nn.Module]:
    """The modules with these names, and all that is in them."""
    known = dict(model.named_modules(remove_duplicate=False))
    modules: list[nn.Module] = []
    for name in [names] if isinstance(names, str) else names:
        if name not in known:
            choices = [key for key, module in known.items() if is_candidate(module)]
            raise InputError(f"{argument} names {name!r}, but the model's neurons are {choices}")
        modules += known[name].modules()
    return modules


def listed(model: nn.Module, modules: Collection[nn.Module]) -> str:
    """The modules' names, for a message."""
    return ", ".join(repr(name) for name, module in model.named_modules() if module in modules)
