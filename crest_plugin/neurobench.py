"""An adapter under which NeuroBench's metrics see a few-spikes network's binary planes."""

from typing import Any

from neurobench.models import TorchModel
from torch import Tensor, nn

from crest_plugin.inspection.hosts import fresh_state, spikes_in
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_mode import spiking
from crest_plugin.nn.spike_tensor import plain, trains_of

__all__ = ["SpikingModel"]


class SpikingModel(TorchModel):
    """``TorchModel`` on real spikes: each of a neuron's K steps is one input to the next layer.

    One call of ``net`` must cover all of a sample's time steps. It starts from rest.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__(net)
        self.add_activation_module(FSN)

    def activation_layers(self) -> list[dict[str, Any]]:
        """NeuroBench's list, without readouts, which do not spike."""
        return [entry for entry in super().activation_layers() if not _is_readout(entry["layer"])]

    def __call__(self, batch: Tensor) -> Any:
        with fresh_state(self.net), spiking(self.net):
            predictions = self.net(batch)
        for hook in self.connection_hooks:
            hook.inputs[:] = [(x, *rest) for first, *rest in hook.inputs for x in _planes(first)]
        for hook in self.activation_hooks:
            outputs = hook.activation_outputs
            outputs[:] = [plane for output in outputs for plane in _planes(spikes_in(output))]
        return predictions


def _is_readout(layer: nn.Module) -> bool:
    return isinstance(layer, FSN) and layer.output


def _planes(value: Tensor) -> list[Tensor]:
    planes = [plane for train in trains_of(value) for _, plane in train.planes(value.dtype)]
    return planes or [plain(value)]
