"""Finding out how anyone's network takes a batch of frames, by trying it."""

from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import (
    has_memory,
    input_in,
    is_multi_step,
    spikes_in,
    with_spikes,
)
from crest_plugin.inspection.inputs import device_of, evaluating, forked_random_state
from crest_plugin.models.feeding import Feeding, Layout, channels_last, put_to_rest, resets_of
from crest_plugin.nn.leaky import LeakyFSN

_USUAL_TIME_STEPS = 4  # for which LIF neurons are shown a still frame


def find_feeding(
    network: nn.Module,
    frame: Tensor,
    has_time: bool | None,
    output_rank: int,
    layout: Layout | None = None,
    time_steps: int | None = None,
) -> Feeding:
    """The first way in which the network gives each sample an output of its own.

    Args:
        network: Any module. It is tried in evaluation mode, and left at rest.
        frame: One sample.
        has_time: Whether the frame's first axis is time, or None if it may be.
        output_rank: The number of axes in one sample's output.
        layout: The only layout to try.
        time_steps: How often to show a frame without time.
    """
    if has_time and time_steps:
        raise InputError("time_steps repeats a still frame, and these frames have time; omit it")
    frame, failures = frame.to(device_of(network)), dict[str, str]()
    candidates = [
        c for c in _candidates(network, has_time, time_steps) if layout in (None, c.layout)
    ]
    working = []
    with ExitStack() as undo, forked_random_state(network), evaluating(network):
        undo.callback(put_to_rest, network)
        for feeding in candidates:
            # A lazy layer takes its size from the first input, which may be a wrong one.
            is_lazy = any(map(nn.parameter.is_lazy, network.parameters()))
            tried = deepcopy(network) if is_lazy else network
            try:
                feeding = _with_time_axis(feeding, tried, frame, output_rank)
                _refuse_mixing_samples(feeding, tried, frame)
                _refuse_other_steps(
                    feeding, tried, frame, needs_steps=bool(has_time and not layout)
                )
            except Exception as error:  # a wrong shape may raise anything in someone's network
                failures.setdefault(feeding.layout, _failure(feeding, frame, error))
                continue
            if not _loops_over_samples(feeding, tried, frame):
                return _completed(feeding, network, frame)
            working.append(feeding)
        if working:
            return _completed(working[0], network, frame)
    causes = "; ".join(failures.values()) or "this layout needs time"
    raise InputError(
        f"{type(network).__name__} takes no batch of two frames {list(frame.shape)} ({causes}); "
        "change the transform or the network"
    )


def takes_longer_frames(feeding: Feeding, network: nn.Module, frame: Tensor) -> bool:
    """Whether the network also runs on a frame with more time steps."""
    with ExitStack() as undo, forked_random_state(network), evaluating(network):
        undo.callback(put_to_rest, network)
        try:
            longer = _output(feeding, network, torch.cat([frame, frame]))
        except Exception:  # as above
            return False
        return longer.shape == _output(feeding, network, frame).shape


def _candidates(
    network: nn.Module, has_time: bool | None, time_steps: int | None
) -> Iterator[Feeding]:
    remembers = any(map(has_memory, network.modules()))
    layouts: list[Layout] = ["batch", "time", "channels", "steps"]
    if any(map(is_multi_step, network.modules())):
        layouts = ["time", "batch", "channels"]
    elif remembers:
        layouts = ["steps", "time", "batch", "channels"]
    repeats = time_steps or (_USUAL_TIME_STEPS if remembers else 1)
    resets = bool(resets_of(network))
    for flat in (False, True):
        for layout in layouts:
            feeding, has_steps = (
                Feeding(layout, flat=flat, resets=resets),
                layout in ("time", "steps"),
            )
            suits_still_frames = layout == ("channels" if flat else "batch")
            if not time_steps and (has_time is not False or suits_still_frames):
                yield feeding
            if has_steps and not has_time:
                yield replace(feeding, repeats=repeats)


def _with_time_axis(
    feeding: Feeding, network: nn.Module, frame: Tensor, output_rank: int
) -> Feeding:
    """The feeding with the output's time axis. Raises unless there is an output for each sample."""
    two, three = (_output(feeding, network, frame, samples).shape for samples in (2, 3))
    if feeding.layout == "steps" and _loops_over_time(feeding, network, frame):
        raise InputError("it has a loop of its own")
    sizes = list(zip(two, three, strict=True))
    batch_axes = [axis for axis, pair in enumerate(sizes) if pair == (2, 3)]
    has_time = len(two) == output_rank + 2 and feeding.layout != "steps"
    if has_time and batch_axes in ([0], [1]):
        return replace(feeding, output_time_axis=0 if batch_axes == [1] else 1)
    if len(two) != output_rank + 1 or batch_axes != [0]:
        raise InputError(f"the output is {list(two)}")
    return feeding


def _refuse_mixing_samples(feeding: Feeding, network: nn.Module, frame: Tensor) -> None:
    """A network that takes the batch for time runs too, but lets one sample reach the next."""
    frames = torch.stack([frame, frame]).requires_grad_()
    with ExitStack() as undo, torch.enable_grad():
        # cuDNN's recurrent layers have no backward pass in evaluation mode.
        undo.callback(setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled)
        torch.backends.cudnn.enabled = False
        last = feeding(network, frames.clone())[-1]
        if not last.requires_grad:
            return
        # Unequal weights, since a softmax sums to a constant.
        (gradient,) = torch.autograd.grad(last, frames, torch.rand_like(last), allow_unused=True)
    if gradient is not None and gradient[0].nan_to_num().any():
        raise InputError("one sample changes another's output")


def _refuse_other_steps(
    feeding: Feeding, network: nn.Module, frame: Tensor, needs_steps: bool
) -> None:
    """No gradient shows the batch taken for time where neurons are silent, but their steps do."""
    two, three = (_steps_taken(feeding, network, frame, samples) for samples in (2, 3))
    if any(max(two[neuron]) != max(three[neuron]) for neuron in two.keys() & three.keys()):
        raise InputError("its neurons take the batch for time")
    ours = [steps for neuron, steps in two.items() if isinstance(neuron, LeakyFSN)]
    if needs_steps and len(frame) > 1 and ours and all(steps == [1] for steps in ours):
        raise InputError('an FSN with a decay gets all time as one step; set its step_mode="m"')


def _steps_taken(
    feeding: Feeding, network: nn.Module, frame: Tensor, samples: int
) -> dict[nn.Module, list[int]]:
    """The time steps in each call of each neuron with memory."""
    steps: dict[nn.Module, list[int]] = {}

    def note(neuron: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        taken = len(input_in(args, kwargs)) if is_multi_step(neuron) else 1
        steps.setdefault(neuron, []).append(taken)

    with ExitStack() as undo:
        for neuron in filter(has_memory, network.modules()):
            undo.enter_context(neuron.register_forward_pre_hook(note, with_kwargs=True))
        _output(feeding, network, frame, samples)
    return steps


def _loops_over_time(feeding: Feeding, network: nn.Module, frame: Tensor) -> bool:
    """Whether each of the neurons with memory is called several times in one step."""
    calls = _calls(feeding, network, frame)
    neurons = set(filter(has_memory, calls))
    return bool(neurons) and all(calls.count(neuron) > calls.count(network) for neuron in neurons)


def _loops_over_samples(feeding: Feeding, network: nn.Module, frame: Tensor) -> bool:
    """As one without memory does that takes the batch for time, which BatchNorm would suffer."""
    return len(_calls(feeding, network, frame, 2)) != len(_calls(feeding, network, frame, 3))


def _completed(feeding: Feeding, network: nn.Module, frame: Tensor) -> Feeding:
    _output(feeding, network, frame)  # gives lazy layers their sizes
    feeding = replace(feeding, counted_steps=_counted_steps(feeding, network, frame))
    if not any(isinstance(module, nn.Conv2d) for module in network.modules()):
        return feeding
    faster = replace(feeding, channels_last=True)
    try:
        with channels_last(network):
            _output(faster, network, frame)
    except RuntimeError:  # it calls view
        return feeding
    return faster


def _counted_steps(feeding: Feeding, network: nn.Module, frame: Tensor) -> int | None:
    """The last neuron's time steps, if the output is 1 when all fire and 0 when none does."""
    # A graded neuron sends levels, which are no counts.
    neurons = [m for m in network.modules() if has_memory(m) and getattr(m, "counts", True)]
    steps: list[tuple[nn.Module, int]] = []

    def forced(level: float, neuron: nn.Module, inputs: object, output: Tensor) -> Tensor:
        spikes = spikes_in(output)
        steps.append((neuron, len(spikes) if is_multi_step(neuron) else 1))
        return with_spikes(output, torch.full_like(spikes, level))

    for level in (0.0, 1.0):
        steps.clear()
        with ExitStack() as undo:
            for neuron in neurons:
                undo.enter_context(neuron.register_forward_hook(partial(forced, level)))
            output = _output(feeding, network, frame)
        if not (steps and torch.allclose(output, torch.full_like(output, level))):
            return None
    last, _ = steps[-1]
    merged = getattr(last, "merge_steps", 1)
    return merged * sum(count for neuron, count in steps if neuron is last)


def _calls(
    feeding: Feeding, network: nn.Module, frame: Tensor, samples: int = 2
) -> list[nn.Module]:
    """The modules that run for a batch, in order."""
    calls: list[nn.Module] = []
    with ExitStack() as undo:
        for module in network.modules():
            if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                undo.enter_context(module.register_forward_pre_hook(lambda m, _: calls.append(m)))
        _output(feeding, network, frame, samples)
    return calls


@torch.no_grad()
def _output(feeding: Feeding, network: nn.Module, frame: Tensor, samples: int = 2) -> Tensor:
    return feeding(network, torch.stack([frame] * samples))


def _failure(feeding: Feeding, frame: Tensor, error: Exception) -> str:
    try:
        inputs = feeding.arranged(torch.stack([frame, frame]))
    except IndexError:
        return f"as {feeding.layout}: too few axes"
    shape = inputs.shape[1:] if feeding.layout == "steps" else inputs.shape
    cause = str(error).partition("\n")[0]
    return f"as {feeding.layout} {list(shape)}: {cause}"
