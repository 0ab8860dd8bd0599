"""Finding out whether a model's time steps only repeat one input."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.conversion.copying import copy_with
from crest_plugin.inspection import snntorch_internals
from crest_plugin.inspection.graph import tensors_in
from crest_plugin.inspection.hosts import fresh_state, input_in, is_host_neuron, is_multi_step
from crest_plugin.inspection.inputs import Inputs, calls, forked_random_state
from crest_plugin.nn.spike_mode import uncompiled


@torch.no_grad()
def repeats_still_input(model: nn.Module, sample: Inputs) -> bool:
    """Whether, in every batch, the host's neuron that runs first meets one input at 2+ steps."""
    model = copy_with(model, {})
    met: dict[nn.Module, list[Tensor]] = {}

    def note(neuron: nn.Module, args: Any, kwargs: Any) -> None:
        if not met or neuron in met:
            current = input_in(args, kwargs).clone()
            met.setdefault(neuron, []).extend(current if is_multi_step(neuron) else [current])

    with uncompiled(), forked_random_state(model), ExitStack() as undo:
        undo.callback(snntorch_internals.release, model)
        for neuron in filter(is_host_neuron, model.modules()):
            neuron.register_forward_pre_hook(note, with_kwargs=True)
        for arguments in calls(model, sample):
            if all(map(_is_blank, tensors_in(arguments))):
                return False
            met.clear()
            with fresh_state(model):
                model(*arguments)
            steps = next(iter(met.values()), [])
            if len(steps) < 2 or not all(step.equal(steps[0]) for step in steps):
                return False
    return True


def _is_blank(batch: Tensor) -> bool:
    """Whether it gives only a shape, as ``torch.zeros`` does, and so says nothing of the data."""
    return batch.is_meta or bool((batch == batch.flatten()[:1]).all())
