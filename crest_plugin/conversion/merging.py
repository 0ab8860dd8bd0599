"""Which of a model's layers have memory, and whether they can take merged steps."""

from collections.abc import Callable, Collection
from typing import Any

from torch import nn

from crest_plugin.checks import whole_number
from crest_plugin.conversion.naming import listed
from crest_plugin.errors import InputError
from crest_plugin.inspection import spikingjelly_internals
from crest_plugin.inspection.hosts import has_memory, lineage
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import MOST_MERGED, Remembering, remembering_neurons


def check_merge_steps(model: nn.Module, merge_steps: int, memory: bool | None) -> None:
    """Raise unless one step of this model can stand for so many."""
    whole_number("merge_steps", merge_steps, high=MOST_MERGED)
    if merge_steps > 1 and memory is False:
        raise InputError("merge_steps is for neurons with memory, so memory=False excludes it")
    for neuron in remembering_neurons(model):
        if neuron.merge_steps not in (1, merge_steps):
            raise InputError(
                f"{listed(model, [neuron])} already merges {neuron.merge_steps} steps; pass "
                f"merge_steps={neuron.merge_steps}, or convert the original"
            )


def stateful_layers(model: nn.Module) -> list[nn.Module]:
    """The layers whose output at one time step depends on the steps before."""
    return [layer for layer in model.modules() if has_memory(layer) or _is_other_state(layer)]


def merged_own_neurons(
    model: nn.Module, merge_steps: int, kept: Collection[nn.Module], copied: Callable[[Any], Any]
) -> dict[nn.Module, FSN]:
    """A merging copy of each counting neuron that the model has already, if it takes one step."""
    merged: dict[nn.Module, FSN] = {}
    for neuron in remembering_neurons(model):
        is_single = neuron.counts and neuron.steps == 1
        if is_single and merge_steps > 1 and neuron not in kept:
            merging: Remembering = copied(neuron)
            merging.start_counting(merge_steps, None, float(neuron.quantum))
            merged[neuron] = merging
    return merged


def merges(layer: nn.Module, merge_steps: int) -> bool:
    """Whether one step of this layer stands for so many."""
    return isinstance(layer, Remembering) and layer.merge_steps == merge_steps


def _is_other_state(layer: nn.Module) -> bool:
    if isinstance(layer, nn.RNNBase | nn.RNNCellBase):
        return True
    keeps_only_a_mask = any(name.startswith("spikingjelly.Drop") for name in lineage(layer))
    is_memory_module = spikingjelly_internals.has_state(layer) and not isinstance(layer, FSN)
    return is_memory_module and not keeps_only_a_mask
