"""Running a converted model on sample inputs, to set each α and to see how it uses its neurons."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import nn

from crest_plugin.conversion.calibration import Calibrator
from crest_plugin.conversion.readouts import DataFlow
from crest_plugin.inspection.hosts import (
    fresh_state,
    input_in,
    is_host_neuron,
    spikes_in,
    with_spikes,
)
from crest_plugin.inspection.inputs import Inputs, calls, forked_random_state
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_mode import uncompiled


class Rehearsal:
    """Runs on construction, and leaves the model as it was but for each calibrated α.

    Attributes:
        final_neurons: The neurons that feed the model's output and nothing else.
    """

    def __init__(self, model: nn.Module, sample: Inputs, calibrators: list[Calibrator]) -> None:
        self.final_neurons: set[nn.Module] = set()
        self._calibrators: dict[nn.Module, Calibrator] = {c.neuron: c for c in calibrators}
        buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
        with uncompiled(), forked_random_state(model), torch.enable_grad(), ExitStack() as undo:
            for module in model.modules():
                if isinstance(module, FSN) or is_host_neuron(module):
                    hook = module.register_forward_pre_hook(self._before_neuron, with_kwargs=True)
                    undo.enter_context(hook)
                    undo.enter_context(module.register_forward_hook(self._after_neuron))
            for arguments in calls(model, sample):
                self._run(model, arguments)
        for name, buffer in buffers.items():  # BatchNorm's statistics, in training mode
            model.get_buffer(name).data = buffer

    def _run(self, model: nn.Module, arguments: tuple[Any, ...]) -> None:
        self._flow = DataFlow()
        with fresh_state(model), self._flow:
            outputs = model(*arguments)
        self.final_neurons = self._flow.final_neurons(outputs)

    def _before_neuron(self, neuron: nn.Module, args: Any, kwargs: Any) -> None:
        current = input_in(args, kwargs)
        self._flow.consume(current)
        if neuron in self._calibrators:
            self._calibrators[neuron].observe(current.detach())

    def _after_neuron(self, neuron: nn.Module, inputs: Any, output: Any) -> Any:
        return with_spikes(output, self._flow.mark(neuron, spikes_in(output)))
