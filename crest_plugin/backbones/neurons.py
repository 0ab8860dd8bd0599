"""The kinds of neuron that a network can be built with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.checks import non_negative_number, one_of, positive_number, whole_number
from crest_plugin.errors import InputError
from crest_plugin.nn.few_spikes import MAX_STEPS
from crest_plugin.nn.fsn import FSN, Rule
from crest_plugin.nn.leaky import LeakyFSN

LEAKY = ("lif", "plif", "leaky")
# Each neuron's own settings, with their defaults.
SETTINGS: dict[str, dict[str, float]] = {
    "fsn": {"alpha": 3.0},
    # At α/2 the surrogates of the K spikes add up to a slope near 1, so deep networks train.
    "fsn-bp": {"alpha": 3.0, "half_width": 1.5},
    **{name: {"tau": 2.0, "threshold": 1.0} for name in LEAKY},
    "ilif": {"threshold": 1.0},
    "relu": {},
}
OPTIONS = (
    *("neuron", "steps", "learn_alpha", "frame_per_step", "decay", "input_steps"),
    *("alpha", "half_width", "tau", "threshold"),
)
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
    input_steps: int | None = None,
    **settings: float,
) -> Neurons:
    """The neurons called ``neuron``, with ``create_model``'s arguments."""
    one_of("neuron", neuron, SETTINGS)
    one_of("frame_per_step", frame_per_step, (False, True) if neuron in LEAKY else (False,))
    whole_number("steps", steps, high=_MOST_STEPS)
    own = _own_settings(neuron, settings)
    if non_negative_number("decay", decay):
        one_of("frame_per_step, with a decay,", frame_per_step, (False,))
        one_of("neuron, with a decay,", neuron, ("fsn", *LEAKY))
        if decay >= 1:
            raise InputError(f"decay is the share that a step keeps, below 1, not {decay}")
        if "tau" in settings:
            raise InputError("decay is 1 − 1/tau, so they say the same; omit tau")
        own["tau"] = 1 / (1 - decay)
    if input_steps is None:  # as is usual for LIF and I-LIF, only an FSN network codes its input
        input_steps = steps if "alpha" in own else 0
    else:
        whole_number("input_steps", input_steps, low=0, high=MAX_STEPS)
    time_steps = steps if neuron in LEAKY and not decay else 1
    return Neurons(
        partial(_hidden_neuron, neuron, steps, time_steps, learn_alpha, decay, own),
        partial(FSN, input_steps, alpha=1.0) if input_steps else nn.Identity,
        time_steps,
        frame_per_step,
        is_graded=neuron not in (*LEAKY, "ilif"),
        reads_sequences=bool(decay),
    )


def for_channels(neuron: nn.Module, channels: int) -> nn.Module:
    """The neuron, which gets a decay for each of its channels if it has any to learn."""
    if isinstance(neuron, UnrolledFSN):
        neuron.spread_decay(channels)
    return neuron


def _own_settings(neuron: str, given: dict[str, float]) -> dict[str, float]:
    if unknown := given.keys() - SETTINGS[neuron].keys():
        known = ", ".join(SETTINGS[neuron]) or "none"
        raise InputError(f"neuron {neuron!r} has no {min(unknown)} (it has {known}); omit it")
    own = SETTINGS[neuron] | {key: positive_number(key, given[key]) for key in given}
    if "tau" in own and own["tau"] <= 1:
        raise InputError(f"tau must be above 1, not {own['tau']}")
    return own


def _hidden_neuron(
    neuron: str, steps: int, time_steps: int, learn_alpha: bool, decay: float, own: dict[str, Any]
) -> nn.Module:
    if neuron == "relu":
        return nn.ReLU()
    if neuron == "fsn" and decay:
        return UnrolledFSN(steps, own["alpha"], decay, learn_alpha)
    if neuron in ("fsn", "fsn-bp"):
        rule: Rule = "bp" if neuron == "fsn-bp" else "conjoint"
        return FSN(steps, rule=rule, learn_alpha=learn_alpha, **own)
    from crest_plugin.backbones.host_neurons import integer_node, leaky_node  # slow to import

    node = integer_node(steps, **own) if neuron == "ilif" else leaky_node(neuron, **own)
    return UnrolledLIF(node, time_steps)


class UnrolledLIF(nn.Module):
    """A host's multi-step neuron on ``[T·B, C, ...]``, reset after each call."""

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

    def __init__(self, steps: int, alpha: float, decay: float, learn_alpha: bool) -> None:
        super().__init__()
        self.node = LeakyFSN(
            steps,
            alpha,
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
