"""How a network takes a batch of frames."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn

Layout = Literal["batch", "time", "channels", "steps"]
Forward = Callable[..., Any]

# SpikingJelly's, snnTorch's, Sinabs' and our own names for returning to rest.
_RESETS = ("reset", "reset_mem", "reset_states", "reset_state")


@dataclass(frozen=True)
class Feeding:
    """Turns frames ``[B, T, ...]`` or ``[B, ...]`` into calls of a network, and back.

    Attributes:
        layout: ``"batch"`` passes them as they are, ``"time"`` as ``[T, B, ...]``, ``"channels"``
            as ``[B, T·C, H, W]``, and ``"steps"`` as T calls of ``[B, ...]``.
        repeats: For frames without time, the T for which each is shown.
        flat: Each frame or step is a vector.
        output_time_axis: The output's axis to average over, if it has one of time.
        channels_last: The network takes that memory layout.
        resets: The network keeps state, and is put to rest before each batch.
        counted_steps: If the output is spikes or their mean, the T that turns a rate into a count.
            On rates, which lie in [0, 1], a softmax is never sure and cross-entropy learns less.
        most_steps: The only T that the network takes, if frames may be longer. They are cut.
    """

    layout: Layout = "batch"
    repeats: int = 0
    flat: bool = False
    output_time_axis: Literal[0, 1] | None = None
    channels_last: bool = False
    resets: bool = False
    counted_steps: int | None = None
    most_steps: int | None = None

    def __call__(
        self, network: nn.Module, frames: Tensor, forward: Forward | None = None
    ) -> Tensor:
        """The output ``[B, ...]`` over all steps. ``forward`` runs in the network's stead."""
        forward = forward or network
        if self.resets:
            put_to_rest(network)
        inputs = self.arranged(frames)
        if self.layout == "steps":
            outputs = [_scores_in(forward(self._in_memory_layout(step))) for step in inputs]
            output = torch.stack(outputs).mean(0)
        else:
            output = _scores_in(forward(inputs))
        if self.output_time_axis is not None:
            output = output.mean(self.output_time_axis)
        return output * self.counted_steps if self.counted_steps else output

    def arranged(self, frames: Tensor) -> Tensor:
        """The network's input, or for ``"steps"`` its T inputs."""
        if self.most_steps:
            frames = frames[:, : self.most_steps]
        if self.repeats:
            frames = frames.unsqueeze(1).expand(-1, self.repeats, *frames.shape[1:])
        if self.layout == "channels":
            frames = frames.flatten(1, 2)
        if self.flat:
            frames = frames.flatten(1 if self.layout == "channels" else 2)
        if self.layout in ("time", "steps"):
            return frames.transpose(0, 1).contiguous()
        return self._in_memory_layout(frames)

    def _in_memory_layout(self, frames: Tensor) -> Tensor:
        if self.channels_last and frames.ndim == 4:
            return frames.contiguous(memory_format=torch.channels_last)
        return frames.contiguous()


def put_to_rest(network: nn.Module) -> None:
    """Reset every neuron's state, as the hosts' own functions do."""
    for reset in resets_of(network):
        reset()


@contextmanager
def channels_last(network: nn.Module) -> Iterator[None]:
    """Lay the weights of 2-D convolutions out channels-last for the block."""
    weights = [weight for weight in network.parameters() if weight.ndim == 4]
    weights = [weight for weight in weights if weight.is_contiguous()]
    for weight in weights:
        weight.data = weight.data.clone(memory_format=torch.channels_last)
    try:
        yield
    finally:
        for weight in weights:
            weight.data = weight.data.clone(memory_format=torch.contiguous_format)


def resets_of(network: nn.Module) -> list[Callable[[], object]]:
    """Each module's method for returning to rest."""
    return [reset for module in network.modules() if (reset := reset_of(module))]


def reset_of(module: nn.Module) -> Callable[[], object] | None:
    """This module's own method for returning to rest, if it has one."""
    names = [name for name in _RESETS if callable(getattr(type(module), name, None))]
    return getattr(module, names[0]) if names else None


def _scores_in(output: Any) -> Tensor:
    """The spikes, which snnTorch networks return before their potentials, perhaps as a list."""
    if isinstance(output, tuple) or _is_pair(output):
        output = output[0]
    return torch.stack(output) if isinstance(output, list) else output


def _is_pair(output: Any) -> bool:
    return isinstance(output, list) and len(output) == 2
