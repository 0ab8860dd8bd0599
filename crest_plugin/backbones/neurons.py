"""The kinds of neuron that a network can be built with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn

from crest_plugin.checks import one_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn.fsn import FSN, Rule

NAMES = ("fsn", "fsn-bp", "lif", "ilif", "relu")
_MOST_STEPS = 1000


@dataclass(frozen=True)
class Neurons:
    """What a network needs to know about its neurons.

    Attributes:
        hidden: Makes a hidden neuron.
        encoder: Makes the layer that the input, in [0, 1], meets first.
        time_steps: How often the network runs on one input. Steps are stacked along the batch.
        frame_per_step: Each step reads its own share of the input's channels, not all of them.
        is_graded: It responds to potentials well below 1, so BatchNorms may start small.
    """

    hidden: Callable[[], nn.Module]
    encoder: Callable[[], nn.Module] = nn.Identity
    time_steps: int = 1
    frame_per_step: bool = False
    is_graded: bool = False

    def input_channels(self, channels: int) -> int:
        """How many of the input's ``channels`` one time step reads."""
        shares = self.time_steps if self.frame_per_step else 1
        if whole_number("in_channels", channels) % shares:
            raise InputError(
                f"frame_per_step needs input channels that divide into {shares} steps, not "
                f"{channels}; MESTOR gives them with channels=[] and polarity_bins={shares}"
            )
        return channels // shares


def named_neurons(
    neuron: str = "fsn", steps: int = 5, learn_alpha: bool = False, frame_per_step: bool = False
) -> Neurons:
    """The neurons called ``neuron``. ``steps`` is an FSN's K, a LIF's T or an I-LIF's D."""
    one_of("neuron", neuron, NAMES)
    one_of("frame_per_step", frame_per_step, (False, True) if neuron == "lif" else (False,))
    whole_number("steps", steps, high=_MOST_STEPS)
    if neuron == "relu":
        return Neurons(nn.ReLU, is_graded=True)
    # As is usual for LIF and I-LIF, the first convolution reads the input directly.
    if neuron == "lif":
        return Neurons(lambda: UnrolledLIF(_lif_node(), steps), nn.Identity, steps, frame_per_step)
    if neuron == "ilif":
        return Neurons(lambda: UnrolledLIF(_integer_lif_node(steps), 1))
    rule: Rule = "bp" if neuron == "fsn-bp" else "conjoint"
    hidden = partial(FSN, steps, rule=rule, learn_alpha=learn_alpha)
    return Neurons(hidden, partial(FSN, steps, alpha=1.0), is_graded=True)


def _lif_node() -> nn.Module:
    from spikingjelly.activation_based import neuron, surrogate

    return neuron.LIFNode(
        decay_input=False, surrogate_function=surrogate.ATan(), detach_reset=True, step_mode="m"
    )


def _integer_lif_node(most_spikes: int) -> nn.Module:
    from spikingjelly.activation_based import neuron, surrogate

    if not hasattr(neuron, "ILIFNode"):
        raise InputError("neuron 'ilif' needs SpikingJelly 2.0 or later")
    counter = surrogate.MultiLevelSpikeCount(most_spikes)
    return neuron.ILIFNode(surrogate_function=counter, step_mode="m")


class UnrolledLIF(nn.Module):
    """A multi-step SpikingJelly neuron on ``[T·B, C, ...]``, reset after each call."""

    def __init__(self, node: Any, time_steps: int) -> None:
        super().__init__()
        self.node = node
        self.time_steps = time_steps

    def forward(self, currents: Tensor) -> Tensor:
        """Spikes of the same shape and layout."""
        if currents.is_cuda and currents.itemsize < 4:
            currents = currents.float()  # SpikingJelly's Triton kernel needs float32 potentials
        # The node stacks its steps contiguously, which would undo a channels-last layout.
        channel = -1 if currents.stride(1) == 1 else 1
        spikes = self.node(currents.movedim(1, channel).unflatten(0, (self.time_steps, -1)))
        self.node.reset()
        return spikes.flatten(0, 1).movedim(channel, 1)
