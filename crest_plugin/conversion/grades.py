"""The K and α that a user asks for, for the neurons without memory."""

from collections.abc import Collection, Mapping

from torch import nn

from crest_plugin.conversion import replacements
from crest_plugin.conversion.naming import named
from crest_plugin.nn.few_spikes import check_settings
from crest_plugin.nn.fsn import FSN

_DEFAULT_STEPS, _DEFAULT_ALPHA = 5, 3.0


class Grades:
    """``convert``'s ``steps``, ``alpha`` and ``learn_alpha``, checked against a model."""

    def __init__(
        self,
        model: nn.Module,
        steps: int | Mapping[str, int] | None,
        alpha: float | None,
        learn_alpha: bool,
    ) -> None:
        self._alpha, self._learn_alpha = _DEFAULT_ALPHA if alpha is None else alpha, learn_alpha
        self._steps_of: dict[nn.Module, int] = {}
        self._covered: dict[str, list[nn.Module]] = {}  # by each setting that was given
        check_settings(_DEFAULT_STEPS, self._alpha)
        if steps is not None:
            by_name = steps if isinstance(steps, Mapping) else {"": steps}
            for name in sorted(by_name, key=len):
                check_settings(by_name[name], self._alpha)
                modules = named(model, "steps", name)
                self._covered[f"steps[{name!r}]" if name else "steps"] = modules
                self._steps_of |= dict.fromkeys(modules, by_name[name])
        for name, is_given in {"alpha": alpha is not None, "learn_alpha": learn_alpha}.items():
            if is_given:
                self._covered[name] = list(model.modules())

    def neuron_for(self, module: nn.Module) -> FSN:
        """The neuron without memory that stands in for this module."""
        steps = self._steps_of.get(module, _DEFAULT_STEPS)
        return replacements.replacement(module, steps, self._alpha, self._learn_alpha)

    def unused_by(self, graded: Collection[nn.Module]) -> list[str]:
        """The settings that were given and cover none of these modules."""
        return [name for name, covered in self._covered.items() if set(graded).isdisjoint(covered)]
