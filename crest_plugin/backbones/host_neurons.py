"""The hosts' own neurons, as the baselines of a comparison. Each starts in multi-step mode."""

import torch
from spikingjelly.activation_based import base, neuron, surrogate
from torch import Tensor, nn

from crest_plugin.errors import InputError


def leaky_node(kind: str, tau: float, threshold: float) -> nn.Module:
    """SpikingJelly's ``"lif"`` or ``"plif"``, or snnTorch's ``"leaky"``, each with ATan."""
    if kind == "leaky":
        return SteppedLeaky(1 - 1 / tau, threshold)
    node = neuron.ParametricLIFNode if kind == "plif" else neuron.LIFNode
    return node(
        tau,
        decay_input=False,
        v_threshold=threshold,
        surrogate_function=surrogate.ATan(),
        detach_reset=True,
        step_mode="m",
    )


def integer_node(most_spikes: int, threshold: float) -> nn.Module:
    """SpikingJelly's I-LIF, whose output counts up to ``most_spikes`` in one step."""
    if not hasattr(neuron, "ILIFNode"):
        raise InputError("neuron 'ilif' needs SpikingJelly 2.0 or later")
    counter = surrogate.MultiLevelSpikeCount(most_spikes)
    return neuron.ILIFNode(v_threshold=threshold, surrogate_function=counter, step_mode="m")


class SteppedLeaky(nn.Module, base.StepModule):
    """snnTorch's ``Leaky``, called as SpikingJelly's neurons are: on a step or ``[T, N, ...]``."""

    def __init__(self, beta: float, threshold: float) -> None:
        from snntorch import Leaky

        super().__init__()
        with torch.device("cpu"):  # it reads its own buffers, which the meta device cannot do
            self.leaky = Leaky(beta, threshold)
        self.step_mode = "m"

    def forward(self, currents: Tensor) -> Tensor:
        if self.step_mode == "s":
            return self.leaky(currents)[0]
        return torch.stack([self.leaky(step)[0] for step in currents])

    def reset(self) -> None:
        """Drop the potentials. ``reset_mem`` would keep a batch's worth of zeros."""
        self.leaky.mem = self.leaky.mem.new_zeros(0)
