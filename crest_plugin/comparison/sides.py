"""The sides of a comparison, and the settings that each may tune."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crest_plugin.backbones.neurons import LEAKY, OPTIONS, SETTINGS
from crest_plugin.checks import one_of
from crest_plugin.errors import InputError

Sides = str | Sequence[str] | Mapping[str, str | Mapping[str, Any]]

# The neuron that each kind of side trains with.
_NEURON_OF = {**{name: name for name in SETTINGS}, "fsn-memory": "fsn", "conversion": "relu"}
_FIRST_TAU_OF_FSN = 10.0
_MOST_SIDES = 100
# They decide which samples are scored and what a budget is, so sides must agree on them.
_SHARED = ("task", "dataset", "data", "validation_share", "validation_split", "validation_samples")


@dataclass(frozen=True)
class Side:
    """A row of the table: a kind of neuron, and any ``changes`` to the recipe for it alone."""

    label: str
    kind: str
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def neuron(self) -> str:
        """As ``create_model`` names it."""
        return _NEURON_OF[self.kind]

    @property
    def converts(self) -> bool:
        """Whether the trained network's ReLUs are then swapped for few-spikes neurons."""
        return self.kind == "conversion"

    @property
    def own_settings(self) -> dict[str, float]:
        """What it tunes beside the learning rate, with the defaults."""
        memory = {"tau": _FIRST_TAU_OF_FSN} if self.kind == "fsn-memory" else {}
        return SETTINGS[self.neuron] | memory


def sides_of(neurons: Sides) -> list[Side]:
    """The sides that ``compare``'s ``neurons`` names. A name that repeats gets a number."""
    if isinstance(neurons, Mapping):
        sides = [_side(str(label), entry) for label, entry in neurons.items()]
    else:
        given = neurons.split(",") if isinstance(neurons, str) else neurons
        names = [name for entry in given if (name := str(entry).strip().lower())]
        sides = []
        for index, name in enumerate(names[: _MOST_SIDES + 1]):
            earlier = names[:index].count(name)
            sides.append(_side(f"{name} ({earlier + 1})" if earlier else name, name))
    if not 1 <= len(sides) <= _MOST_SIDES:
        raise InputError(f"neurons must name 1 to {_MOST_SIDES} sides, such as fsn,lif")
    return sides


def _side(label: str, entry: str | Mapping[str, Any]) -> Side:
    changes = dict(entry) if isinstance(entry, Mapping) else {"neuron": entry}
    kind = changes.pop("neuron", "fsn")
    one_of("each of neurons", kind, _NEURON_OF)
    for key in (*_SHARED, "seed", "compile"):
        if key in changes:
            raise InputError(f"{label} sets {key}, which all sides share; give it to compare")
    if not isinstance(changes.get("model", {}), Mapping):
        raise InputError(f'the "model" of {label} must be a dict, such as {{"steps": 2}}')
    if "neuron" in changes.get("model", {}):
        raise InputError(f'{label} names its neuron in "model"; write "neuron" beside that table')
    side = Side(label, kind, changes)
    own = side.own_settings
    has = {"learn_alpha": "alpha" in own, "decay": "tau" in own, "frame_per_step": kind in LEAKY}
    for key in changes.get("model", {}):
        if key in OPTIONS and not has.get(key, key in (*own, "steps", "input_steps")):
            raise InputError(f"{label} is {kind}, which has no {key}; omit it")
    return side
