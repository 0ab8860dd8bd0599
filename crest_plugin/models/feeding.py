"""How a network takes a batch of frames, and how that is found out for anyone's network."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_host_neuron, is_multi_step
from crest_plugin.inspection.inputs import device_of, evaluating, forked_random_state

Layout = Literal["batch", "time", "channels", "steps"]
Forward = Callable[..., Any]

# SpikingJelly's, snnTorch's and Sinabs' names for returning to rest.
_RESETS = ("reset", "reset_mem", "reset_states")
_USUAL_TIME_STEPS = 4  # for which LIF neurons are shown a still frame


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
    """

    layout: Layout = "batch"
    repeats: int = 0
    flat: bool = False
    output_time_axis: Literal[0, 1] | None = None
    channels_last: bool = False
    resets: bool = False

    def __call__(
        self, network: nn.Module, frames: Tensor, forward: Forward | None = None
    ) -> Tensor:
        """The output ``[B, ...]``, averaged over time. ``forward`` runs in the network's stead."""
        forward = forward or network
        if self.resets:
            put_to_rest(network)
        inputs = self.arranged(frames)
        if self.layout == "steps":
            outputs = [_first(forward(self._in_memory_layout(step))) for step in inputs]
            return torch.stack(outputs).mean(0)
        output = _first(forward(inputs))
        return output if self.output_time_axis is None else output.mean(self.output_time_axis)

    def arranged(self, frames: Tensor) -> Tensor:
        """The network's input, or for ``"steps"`` its T inputs."""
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
    for reset in _resets(network):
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


def find_feeding(
    network: nn.Module,
    frame: Tensor,
    has_time: bool,
    output_rank: int,
    layout: Layout | None = None,
    time_steps: int | None = None,
) -> Feeding:
    """The first way in which the network gives each sample an output of its own.

    Args:
        network: Any module. It is tried in evaluation mode, and left at rest.
        frame: One sample.
        has_time: Whether the frame's first axis may be time.
        output_rank: The number of axes in one sample's output.
        layout: The only layout to try.
        time_steps: How often to show a frame without time.
    """
    if has_time and time_steps:
        raise InputError("time_steps repeats a still frame, and these frames have time; omit it")
    frame, failures = frame.to(device_of(network)), dict[str, str]()
    with ExitStack() as undo, forked_random_state(network), evaluating(network):
        undo.callback(put_to_rest, network)
        for feeding in _candidates(network, has_time, time_steps):
            if layout not in (None, feeding.layout):
                continue
            try:
                feeding = _tried(feeding, network, frame, output_rank)
            except Exception as error:  # a wrong shape may raise anything in someone's network
                shape = list(feeding.arranged(frame.expand(2, *frame.shape)).shape)
                shape = shape[1:] if feeding.layout == "steps" else shape
                cause = str(error).partition("\n")[0]
                failures.setdefault(feeding.layout, f"{shape}: {cause}")
                continue
            return _with_fastest_memory_layout(feeding, network, frame)
    tried = "; ".join(f"as {name} {failure}" for name, failure in failures.items())
    raise InputError(
        f"{type(network).__name__} takes no batch of two frames {list(frame.shape)} "
        f"({tried or 'this layout needs time'}); change the transform or the network"
    )


def _candidates(network: nn.Module, has_time: bool, time_steps: int | None) -> Iterator[Feeding]:
    has_memory = any(map(is_host_neuron, network.modules()))
    wants_time_first = any(map(is_multi_step, network.modules()))
    resets = any(True for _ in _resets(network))
    layouts: list[Layout] = ["batch", "time", "channels", "steps"]
    if wants_time_first:
        layouts = ["time", "batch", "channels"]
    elif has_memory:
        layouts = ["steps", "time", "batch", "channels"]
    for flat in (False, True):
        for layout in layouts:
            feeding = Feeding(layout, flat=flat, resets=resets)
            if has_time:
                yield feeding
            elif layout in ("time", "steps"):
                yield replace(
                    feeding, repeats=time_steps or (_USUAL_TIME_STEPS if has_memory else 1)
                )
            elif layout == ("channels" if flat else "batch") and not time_steps:
                yield feeding


def _tried(feeding: Feeding, network: nn.Module, frame: Tensor, output_rank: int) -> Feeding:
    """The feeding with the output's time axis. Raises if it does not work."""
    if feeding.layout == "steps" and _loops_itself(feeding, network, frame):
        raise InputError("it has a loop of its own")
    with torch.no_grad():
        two, three = (feeding(network, frame.expand(n, *frame.shape).clone()).shape for n in (2, 3))
    batch_axes = [
        axis for axis, sizes in enumerate(zip(two, three, strict=True)) if sizes == (2, 3)
    ]
    has_time = len(two) == output_rank + 2 and feeding.layout != "steps"
    if has_time and batch_axes in ([0], [1]):
        feeding = replace(feeding, output_time_axis=0 if batch_axes == [1] else 1)
    elif len(two) != output_rank + 1 or batch_axes != [0]:
        raise InputError(f"the output is {list(two)}")
    # A network that takes the batch for time runs too, but lets one sample reach the next.
    frames = frame.expand(2, *frame.shape).clone().requires_grad_()
    with torch.enable_grad():
        last = feeding(network, frames.clone())[-1].sum()
    if last.requires_grad:
        (gradient,) = torch.autograd.grad(last, frames, allow_unused=True)
        if gradient is not None and gradient[0].nan_to_num().any():
            raise InputError("one sample changes another's output")
    return feeding


def _loops_itself(feeding: Feeding, network: nn.Module, frame: Tensor) -> bool:
    """Whether one call of the network calls each of its neurons with memory several times."""
    calls: list[nn.Module] = []
    with ExitStack() as undo, torch.no_grad():
        for module in filter(is_host_neuron, network.modules()):
            undo.enter_context(module.register_forward_pre_hook(lambda m, _: calls.append(m)))
        put_to_rest(network)
        network(feeding.arranged(frame.expand(2, *frame.shape).clone())[0])
    return bool(calls) and all(calls.count(module) > 1 for module in set(calls))


def _with_fastest_memory_layout(feeding: Feeding, network: nn.Module, frame: Tensor) -> Feeding:
    if not any(isinstance(module, nn.Conv2d) for module in network.modules()):
        return feeding
    faster = replace(feeding, channels_last=True)
    try:
        with torch.no_grad(), channels_last(network):
            faster(network, frame.expand(2, *frame.shape).clone())
    except RuntimeError:  # it calls view
        return feeding
    return faster


def _resets(network: nn.Module) -> Iterator[Callable[[], object]]:
    for module in network.modules():
        name = next((name for name in _RESETS if callable(getattr(type(module), name, None))), None)
        if name:
            yield getattr(module, name)


def _first(output: Any) -> Tensor:
    """The spikes, which snnTorch networks return before their potentials."""
    return output[0] if isinstance(output, tuple | list) else output
