"""A network's accumulates as a term of its loss."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.energy.fan_out import find_fan_outs, is_trained
from crest_plugin.energy.penalty import gradient_of_spikes, total_outside_checkpoints
from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron, spikes_in
from crest_plugin.nn.fsn import FSN


class AccumulateCost:
    """Σ fan-out·spikes / Σ fan-out·outputs: the accumulates for each dense synaptic operation.

    The sums are over the spiking neurons whose input needs a gradient, so not the input's coding.
    ``dry_run`` calls the model on a batch, from which each layer's fan-out is found.
    """

    def __init__(self, model: nn.Module, dry_run: Callable[[], object]) -> None:
        self._model = model
        self.fan_outs, trained = find_fan_outs(model, filter(_spikes, model.modules()), dry_run)
        if not trained:
            raise InputError(
                "accumulate_penalty needs spiking neurons between weights that learn and further "
                f"synapses, and this {type(model).__name__} has none; set accumulate_penalty=0"
            )
        self._accumulates: list[Tensor] = []
        self._operations = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """The block in which to call ``forward``. A compiler could not trace the hooking."""
        with ExitStack() as undo:
            for neuron, fan_out in self.fan_outs.items():
                hook = partial(self._count, fan_out)
                handle = neuron.register_forward_hook(hook, with_kwargs=True, prepend=True)
                undo.enter_context(handle)
            yield

    def forward(self, *inputs: Any) -> tuple[Any, Tensor]:
        """The model's output, and a zero that has the cost's gradient.

        It may be compiled, or captured in a CUDA graph.
        """
        self._accumulates, self._operations = [], 0.0
        output = self._model(*inputs)
        accumulates, self._accumulates = self._accumulates, []
        if not self._operations:  # a batch without events
            return output, torch.zeros((), device=inputs[0].device)
        return output, torch.stack(accumulates).sum() / self._operations

    def _count(
        self, fan_out: float, neuron: nn.Module, args: Any, kwargs: Any, output: Any
    ) -> None:
        if not is_trained(args, kwargs):
            return
        sent = spikes_in(output)
        spikes = total_outside_checkpoints(partial(gradient_of_spikes, neuron, once=True), sent)
        if spikes is not None:
            self._accumulates.append(fan_out * spikes)
            self._operations += fan_out * sent.numel()


def _spikes(module: nn.Module) -> bool:
    return not module.output if isinstance(module, FSN) else is_host_neuron(module)
