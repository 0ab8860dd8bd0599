"""The recipe of a run, from a file and from what users say beside it."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from crest_plugin.tasks.networks import task_of
from crest_plugin.training.recipe import Recipe, apply_override, checked_recipe, read_settings


def recipe_for(
    source: Recipe | str | PathLike[str] | None,
    network: str | None,
    changes: Mapping[str, Any] | None = None,
    overrides: Sequence[str] = (),
    keeps_model: bool = True,
) -> Recipe:
    """A recipe with ``changes`` merged into its tables, and then ``--set``'s ``overrides``.

    Its ``[model]`` gives way to another ``network``'s name, or to none unless it ``keeps_model``.
    That table then only tells the task.
    """
    if isinstance(source, Recipe):
        settings = source.model_dump(exclude_unset=True)
    else:
        settings = read_settings(str(source)) if source else {}
    own = settings.get("model")
    if isinstance(own, dict) and (not keeps_model or network not in (None, own.get("name"))):
        settings.setdefault("task", task_of(settings.pop("model").get("name")))
    if network:
        settings.setdefault("model", {"name": network})
    for key, change in (changes or {}).items():
        is_table = isinstance(change, Mapping) and isinstance(settings.get(key), dict)
        settings[key] = {**settings[key], **change} if is_table else change
    for override in overrides:
        apply_override(override, settings)
    is_named = source and not isinstance(source, Recipe)
    return checked_recipe(settings, f"recipe {source}" if is_named else "the settings")
