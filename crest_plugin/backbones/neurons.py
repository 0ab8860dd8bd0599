"""The kinds of neuron that a network can be built with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.checks import non_negative_number, one_of, whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn.fsn import FSN, Rule
from crest_plugin.nn.leaky import LeakyFSN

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
        reads_sequences: The input is ``[B, T, C, H, W]``, and tells the time steps.
    """

    hidden: Callable[[], nn.Module]
    encoder: Callable[[], nn.Module] = nn.Identity
    time_steps: int = 1
    frame_per_step: bool = False
    is_graded: bool = False
    reads_sequences: bool = False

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
    neuron: str = "fsn",
    steps: int = 5,
    learn_alpha: bool = False,
    frame_per_step: bool = False,
    decay: float = 0.0,
) -> Neurons:
    """The neurons called ``neuron``. ``steps`` is an FSN's K, a LIF's T or an I-LIF's D."""
    one_of("neuron", neuron, NAMES)
    one_of("frame_per_step", frame_per_step, (False, True) if neuron == "lif" else (False,))
    whole_number("steps", steps, high=_MOST_STEPS)
    if non_negative_number("decay", decay):
        one_of("frame_per_step, with a decay,", frame_per_step, (False,))
        return _remembering_neurons(neuron, steps, learn_alpha, decay)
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


def for_channels(neuron: nn.Module, channels: int) -> nn.Module:
    """The neuron, which gets a decay for each of its channels if it has any to learn."""
    if isinstance(neuron, UnrolledFSN):
        neuron.spread_decay(channels)
    return neuron


def _remembering_neurons(neuron: str, steps: int, learn_alpha: bool, decay: float) -> Neurons:
    one_of("neuron, with a decay,", neuron, ("fsn", "lif"))
    if decay >= 1:
        raise InputError(f"decay is the share that a step keeps, below 1, not {decay}")
    if neuron == "lif":
        return Neurons(lambda: UnrolledLIF(_lif_node(decay), 1), reads_sequences=True)
    hidden = partial(UnrolledFSN, steps, decay, learn_alpha)
    return Neurons(hidden, partial(FSN, steps, alpha=1.0), is_graded=True, reads_sequences=True)


def _lif_node(learnt_decay: float | None = None) -> nn.Module:
    from spikingjelly.activation_based import neuron, surrogate

    kind = neuron.LIFNode
    if learnt_decay:
        kind = partial(neuron.ParametricLIFNode, 1 / (1 - learnt_decay))
    return kind(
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


class UnrolledFSN(nn.Module):
    """A few-spikes neuron that learns its decay, on ``[T·B, C, ...]``, reset after each call."""

    def __init__(self, steps: int, decay: float, learn_alpha: bool) -> None:
        super().__init__()
        self.node = LeakyFSN(
            steps,
            decay=decay,
            learn_decay=True,
            scale_input=True,
            step_mode="m",
            learn_alpha=learn_alpha,
        )
        self.longest_decay, self.time_steps = decay, 1

    def spread_decay(self, channels: int) -> None:
        """Start the channels' decays evenly spaced, so that they see short and long times."""
        decays = torch.arange(1, channels + 1) * (self.longest_decay / channels)
        self.node.decay_logit = nn.Parameter(decays.logit())

    def forward(self, currents: Tensor) -> Tensor:
        """Values of the same shape and layout."""
        values = self.node(currents.unflatten(0, (self.time_steps, -1)))
        self.node.reset_state()
        return values.flatten(0, 1)
