"""The private and undocumented parts of snnTorch that the package reads. A test checks each."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Real
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import nn

from crest_plugin.torch_internals import unsaved_buffers

NEURON_PACKAGE = "snntorch._neurons"
_TOOL_PACKAGE = "snntorch.functional."


class Tool(NamedTuple):
    """A function or class of ``snntorch.functional`` by its name, and a class's instance."""

    name: str
    instance: Any


def running_tool() -> Tool | None:
    """The tool whose own code, directly or through torch, called the caller."""
    frame: FrameType | None = sys._getframe(2)
    outermost = None
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(_TOOL_PACKAGE):
            outermost = frame
        elif not module.startswith("torch."):
            break
        frame = frame.f_back
    if outermost is None:
        return None
    instance = outermost.f_locals.get("self")
    classes = [cls for cls in type(instance).__mro__ if cls.__module__.startswith(_TOOL_PACKAGE)]
    return Tool(classes[0].__name__ if classes else outermost.f_code.co_name, instance)


def has_state(module: nn.Module) -> bool:
    """Whether this is a ``SpikingNeuron``."""
    return "reset_mechanism_val" in dict(module.named_buffers(recurse=False))


def reset_until(undo: ExitStack, neuron: nn.Module) -> None:
    """Reset a ``SpikingNeuron``, and give it its state back when ``undo`` closes."""
    for name, buffer in neuron.named_buffers(recurse=False, remove_duplicate=False):
        undo.callback(setattr, neuron, name, buffer)
    for name in unsaved_buffers(neuron):
        setattr(neuron, name, torch.zeros_like(neuron.get_buffer(name)))


def reset_in_use(neuron: nn.Module) -> str | None:
    """How it resets, which a later ``reset_mechanism`` does not change. None if that is unknown."""
    methods = {"subtract": "_base_sub", "zero": "_base_zero", "none": "_base_int"}
    in_use = getattr(neuron, "state_function", None)
    return next((reset for reset, name in methods.items() if getattr(neuron, name) == in_use), None)


def enlist(neuron: nn.Module) -> None:
    """Let ``snntorch.utils.reset`` reach a copy: only the constructor adds to its list."""
    sys.modules["snntorch"].SpikingNeuron.instances.append(neuron)


def release(model: nn.Module) -> None:
    """Take the model's neurons off that list, which would keep them for ever."""
    if "snntorch" in sys.modules:
        listed, neurons = sys.modules["snntorch"].SpikingNeuron.instances, set(model.modules())
        listed[:] = [neuron for neuron in listed if neuron not in neurons]


@contextmanager
def resetting_only(model: nn.Module) -> Iterator[None]:
    """Keep ``snntorch.utils.reset``, which reaches every neuron that exists, to this model's."""
    listed = sys.modules["snntorch"].SpikingNeuron.instances if "snntorch" in sys.modules else []
    own = set(model.modules())
    others = [neuron for neuron in listed if neuron not in own]
    listed[:] = [neuron for neuron in listed if neuron in own]
    try:
        yield
    finally:
        listed[:0] = others


def start_as_leaky(neuron: nn.Module, arguments: dict[str, Any]) -> None:
    """Give a neuron ``Leaky``'s attributes, though it may derive from ``Synaptic`` as well."""
    leaky = sys.modules["snntorch"].Leaky(**arguments)
    vars(neuron).update(vars(leaky))
    del vars(neuron)["state_function"]  # a method of the other
    leaky.instances[-1] = neuron


def at_rest(neuron: nn.Module) -> dict[str, Any]:
    """The attributes that a ``SpikingNeuron`` has before its first call."""
    buffers = dict(vars(neuron)["_buffers"])
    return {"_buffers": buffers | {n: buffers[n].new_zeros(0) for n in unsaved_buffers(neuron)}}


def surrogate_settings(function: Any) -> tuple[Any, Any]:
    """The name of the ``snntorch.surrogate`` function that made this one, and its one number."""
    if not (inspect.isfunction(function) and function.__module__ == "snntorch.surrogate"):
        return None, None
    settings = list(inspect.getclosurevars(function).nonlocals.values())
    if len(settings) != 1 or not isinstance(settings[0], Real):
        return None, None
    return function.__qualname__.partition(".")[0], settings[0]
