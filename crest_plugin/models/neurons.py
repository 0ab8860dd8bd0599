"""The kinds of neuron that a network can be built with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from crest_plugin.functional.checks import one_of, whole_number
from crest_plugin.nn.fsn import FSN, Rule

NAMES = ("fsn", "fsn-bp", "lif", "relu")


@dataclass(frozen=True)
class Neurons:
    """What a network needs to know about its neurons.

    Attributes:
        hidden: Makes a hidden neuron.
        encoder: Makes the layer that the input, in [0, 1], meets first.
        time_steps: How often the network runs on one input. Steps are stacked along the batch.
    """

    hidden: Callable[[], nn.Module]
    encoder: Callable[[], nn.Module] = nn.Identity
    time_steps: int = 1


def named_neurons(name: str, steps: int = 5, learn_alpha: bool = False) -> Neurons:
    """The neurons called ``name``. ``steps`` is an FSN's K or a LIF network's T."""
    one_of("neuron", name, NAMES)
    if name == "relu":
        return Neurons(nn.ReLU)
    if name == "lif":
        # As is usual for LIF, the first convolution reads the input directly.
        return Neurons(partial(UnrolledLIF, steps), time_steps=whole_number("steps", steps))
    rule: Rule = "bp" if name == "fsn-bp" else "conjoint"
    return Neurons(
        partial(FSN, steps, rule=rule, learn_alpha=learn_alpha), partial(FSN, steps, alpha=1.0)
    )


class UnrolledLIF(nn.Module):
    """SpikingJelly's multi-step ``LIFNode`` (STBP) on ``[T·B, C, ...]``, reset after each call."""

    def __init__(self, time_steps: int) -> None:
        from spikingjelly.activation_based import neuron, surrogate

        super().__init__()
        self.time_steps = time_steps
        self.node = neuron.LIFNode(
            decay_input=False,
            surrogate_function=surrogate.ATan(),
            detach_reset=True,
            step_mode="m",
        )

    def forward(self, currents: Tensor) -> Tensor:
        """Spikes of the same shape and layout."""
        # The node stacks its steps contiguously, which would undo a channels-last layout.
        channel = -1 if currents.is_contiguous(memory_format=torch.channels_last) else 1
        spikes = self.node(currents.movedim(1, channel).unflatten(0, (self.time_steps, -1)))
        self.node.reset()
        return spikes.flatten(0, 1).movedim(channel, 1)
