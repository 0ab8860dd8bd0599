"""The private attributes of SpikingJelly that the package reads. A test checks each."""

import copy
from contextlib import ExitStack
from typing import Any

from torch import nn

NEURON_PACKAGE = "spikingjelly.activation_based.neuron"


def step_mode(module: nn.Module) -> str | None:
    """``"s"`` or ``"m"`` for a SpikingJelly module, and None for any other."""
    return vars(module).get("_step_mode")


def set_step_mode(module: nn.Module, mode: str) -> None:
    """As a ``StepModule``'s own setter does."""
    vars(module)["_step_mode"] = mode


def rest_value(module: nn.Module, name: str) -> Any:
    """What ``reset`` gives that state of a ``MemoryModule``."""
    return vars(module)["_memories_rv"][name]


def has_state(module: nn.Module) -> bool:
    """Whether this is a ``MemoryModule``."""
    return "_memories" in vars(module)


def at_rest(module: nn.Module) -> dict[str, Any]:
    """The attributes that a ``MemoryModule`` has after ``reset``."""
    return {"_memories": copy.deepcopy(vars(module)["_memories_rv"])}


def reset_until(undo: ExitStack, module: nn.Module) -> None:
    """Reset a ``MemoryModule``, and give it its state back when ``undo`` closes."""
    attributes = vars(module)
    for name in attributes.keys() & {"_memories", "v_seq"}:
        undo.callback(attributes.update, {name: attributes[name]})
    attributes.update(at_rest(module))
