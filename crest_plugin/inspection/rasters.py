"""``crest.record``."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from difflib import get_close_matches
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import (
    input_in,
    is_host_neuron,
    is_multi_step,
    lineage,
    spikes_in,
)
from crest_plugin.nn import fused
from crest_plugin.nn.few_spikes import quantum_of
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_mode import uncompiled
from crest_plugin.nn.spike_tensor import plain, train_in
from crest_plugin.nn.spike_trains import Train
from crest_plugin.torch_internals import is_in_backward_pass, not_compiled

# The hosts' neurons that take [T, N, ...] without being given a step mode.
_OVER_SEQUENCES = {
    "spikingjelly.MultiStepModule",
    "snntorch.LeakyParallel",
    "snntorch.StateLeaky",
    "snntorch.AssociativeLeaky",
}


class _NoRaster(InputError, KeyError):
    """Also a ``KeyError``, so that ``get`` answers."""

    __str__ = ValueError.__str__  # a KeyError's would quote the message


class Rasters(Mapping[str, Tensor]):
    """Each layer that sent spikes, in the order that they first ran.

    A raster is ``[time, batch, ...]`` of 0 and 1, in float32 on the CPU. It is unpacked when read.
    """

    def __init__(self, neurons: Mapping[str, nn.Module]) -> None:
        self._neurons = neurons
        self._trains: dict[str, list[Train]] = defaultdict(list)  # of [T, N, ...], one a call
        self._not_binary: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise _NoRaster(self._why_missing(name))
        shapes = sorted({tuple(train.levels.shape[1:]) for train in self._trains[name]})
        if len(shapes) > 1:
            raise InputError(
                f"layer {name!r} sent steps of {list(shapes[0])} and of {list(shapes[1])}; record "
                "one batch at a time, and give each place in the network a neuron of its own"
            )
        return torch.cat([_unpacked(train) for train in self._trains[name]])

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._trains if name in self)

    def __contains__(self, name: object) -> bool:
        return name in self._trains and name not in self._not_binary

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Rasters({list(self)})"

    def _note_input(self, name: str, neuron: FSN, args: Any, kwargs: Any) -> None:
        potential = plain(input_in(args, kwargs)).detach()
        levels = fused.packed_spikes(potential, neuron.steps, neuron.alpha)
        self._add(name, Train(levels, neuron.steps, quantum_of(neuron.steps, neuron.alpha)))

    def _note_output(self, name: str, neuron: nn.Module, args: Any, output: Any) -> None:
        sent = plain(spikes_in(output)).detach()
        if isinstance(neuron, FSN):
            self._add(name, train_in(sent, neuron.steps, quantum_of(neuron.steps, neuron.alpha)))
        elif ((sent == 0) | (sent == 1)).all():
            self._add(name, Train(sent.to(torch.uint8, copy=True), 1, 1.0))
        else:
            self._not_binary.add(name)

    def _add(self, name: str, train: Train) -> None:
        if is_in_backward_pass():  # a checkpoint's second run
            return
        neuron = self._neurons[name]
        has_time = is_multi_step(neuron) or lineage(neuron) & _OVER_SEQUENCES
        self._trains[name].append(train if has_time else train.with_levels(train.levels[None]))

    def _why_missing(self, name: str) -> str:
        if name not in self._neurons:
            nearest = get_close_matches(str(name), self._neurons, n=5, cutoff=0)
            return f"the model has no spiking neuron named {name!r}; the nearest are {nearest}"
        if name in self._not_binary or _is_readout(self._neurons[name]):
            return f"layer {name!r} sends values other than 0 and 1; read them by a forward hook"
        return f"layer {name!r} has not been called; call the model inside the `with` block"


@contextmanager
def record(model: nn.Module) -> Iterator[Rasters]:
    """Keep the spikes of each few-spikes neuron, and of the hosts' own, under the layer's name.

    ``spikes[name]`` is ``[time, batch, ...]`` of 0 and 1. Each step of a few-spikes neuron adds its
    K binary steps, the heaviest first, and each call follows the last. Outputs and gradients are
    unchanged.

    Raises:
        ValueError: If the model holds no spiking neuron.

    Example:
        >>> model = nn.Sequential(crest.FSN(steps=3, alpha=8.0))
        >>> with crest.record(model) as spikes:
        ...     values = model(torch.tensor([[6.0, 1.0]]))
        >>> spikes["0"][:, 0]
        tensor([[1., 0.],
                [1., 0.],
                [0., 1.]])
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"record takes a torch module, not a {type(model).__name__}")
    layers = not_compiled(model).named_modules()
    neurons = {name: m for name, m in layers if isinstance(m, FSN) or is_host_neuron(m)}
    if not neurons:
        raise InputError(
            f"this {type(model).__name__} has no spiking neuron to record; record the original of "
            "an exported model, or crest.convert(model) of a ReLU network"
        )
    rasters = Rasters(neurons)
    with ExitStack() as undo, uncompiled():
        for name, neuron in neurons.items():
            if _is_readout(neuron):
                continue
            if isinstance(neuron, FSN) and not neuron.remembers:  # it may overwrite its input
                note_input = partial(rasters._note_input, name)
                undo.enter_context(neuron.register_forward_pre_hook(note_input, with_kwargs=True))
            else:
                note_output = partial(rasters._note_output, name)
                undo.enter_context(neuron.register_forward_hook(note_output, prepend=True))
        yield rasters


def _is_readout(neuron: nn.Module) -> bool:
    return isinstance(neuron, FSN) and neuron.output


def _unpacked(train: Train) -> Tensor:
    """``[T·K, ...]`` from levels ``[T, ...]``."""
    planes = train.with_levels(train.levels.cpu()).planes(torch.float32)
    return torch.stack([plane for _, plane in planes], 1).flatten(0, 1)
