"""Recognising the hosts' neurons and state, without importing either host."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import nn

from crest_plugin.inspection import snntorch_internals, spikingjelly_internals
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.leaky import LeakyFSN

_NEURON_PACKAGES = (spikingjelly_internals.NEURON_PACKAGE, snntorch_internals.NEURON_PACKAGE)
_NORSE_SEQUENCES = {"norse.SNN", "norse.SNNRecurrent", "norse.Lift"}
_INPUT_NAMES = ("u", "input", "x", "x_seq", "input_")  # ours, torch's, SpikingJelly's, snnTorch's


def package_of(cls: type) -> str:
    """The top-level package that defines the class."""
    return cls.__module__.partition(".")[0]


def lineage(module: nn.Module) -> set[str]:
    """The module's class and its bases, as ``package.Class``."""
    return {f"{package_of(cls)}.{cls.__name__}" for cls in type(module).__mro__}


def is_host_neuron(module: nn.Module) -> bool:
    """Whether this is one of SpikingJelly's or snnTorch's own neurons, or derives from one."""
    return not isinstance(module, FSN) and any(
        cls.__module__.startswith(_NEURON_PACKAGES) and cls.__name__ != "RecurrentOneToOne"
        for cls in type(module).__mro__
    )


def has_memory(module: nn.Module) -> bool:
    """Whether this is a host's neuron, or one of ours that remembers."""
    return module.remembers if isinstance(module, FSN) else is_host_neuron(module)


def is_multi_step(module: nn.Module) -> bool:
    """Whether this is a SpikingJelly module, or a neuron of ours, that takes ``[T, N, ...]``."""
    is_ours = isinstance(module, FSN) and module.takes_sequences
    return is_ours or spikingjelly_internals.step_mode(module) == "m"


def is_time_first(module: nn.Module, given: torch.Tensor) -> bool:
    """Whether this is a layer of torch, SpikingJelly or Norse that reads ``given`` as [T, N, …]."""
    if vars(module).get("batch_first") is False:
        return given.ndim == 3  # with two dimensions it is one sequence
    return is_multi_step(module) or bool(lineage(module) & _NORSE_SEQUENCES)


def input_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A layer's input, whether it was passed by position or by name. None if there is none."""
    named = [kwargs[name] for name in _INPUT_NAMES if name in kwargs]
    candidates = [*args, *named, *kwargs.values()]
    return candidates[0] if candidates else None


def spikes_in(output: Any) -> torch.Tensor:
    """A neuron's spikes, which snnTorch returns first among its states."""
    return output[0] if isinstance(output, tuple | list) else output


def with_spikes(output: Any, spikes: torch.Tensor) -> Any:
    """A neuron's output with other spikes in it."""
    return type(output)([spikes, *output[1:]]) if isinstance(output, tuple | list) else spikes


@contextmanager
def fresh_state(model: nn.Module) -> Iterator[None]:
    """Reset the model's membrane potentials for the block, and put the old ones back after it."""
    with ExitStack() as undo:
        for module in model.modules():
            if spikingjelly_internals.has_state(module):
                spikingjelly_internals.reset_until(undo, module)
            elif snntorch_internals.has_state(module):
                snntorch_internals.reset_until(undo, module)
            elif isinstance(module, LeakyFSN):
                undo.callback(setattr, module, "potential", module.potential)
                module.reset_state()
            elif vars(module).get("keeps_potential"):  # FewSpike
                undo.callback(vars(module).update, mem=module.mem)
        yield
