"""Running a model on real binary spikes."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import torch
from torch import nn

from crest_plugin.errors import InputError
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.spike_tensor import SpikeTensor, plain
from crest_plugin.torch_internals import is_compiler_loaded, tree_leaves, tree_map_only

Model = TypeVar("Model", bound=nn.Module)

# Blocks may end in any order, in threads or generators, so none restores what it found.
_lock = threading.RLock()
_open_blocks: dict[object, dict[FSN, bool]] = {}  # what each asks of its neurons, oldest first
_eager_blocks: set[object] = set()
_eager_stance = ExitStack()


@contextmanager
def spiking(model: Model) -> Iterator[Model]:
    """Run ``model`` on real spikes inside the ``with`` block, with the same weights.

    Every convolution and linear layer that a few-spikes neuron feeds is then computed from K planes
    of 0 and 1. Outputs and gradients are the one-pass ones, up to rounding. Whatever cannot run on
    spikes reads their value; ``crest.profile`` shows where that happens.

    Raises:
        ValueError: If the model holds no few-spikes neuron, so that nothing would change.

    Example:
        >>> model = nn.Sequential(crest.FSN(), nn.Linear(4, 2))
        >>> x = torch.rand(3, 4)
        >>> with crest.spiking(model):
        ...     on_spikes = model(x)
        >>> torch.allclose(on_spikes, model(x), atol=1e-6)
        True
    """
    neurons = [module for module in model.modules() if isinstance(module, FSN)]
    if not neurons:
        raise InputError(
            f"this {type(model).__name__} has no few-spikes neuron to run on spikes; "
            "crest.convert(model) makes a copy that has"
        )
    with emitting(neurons, True), model.register_forward_hook(_plain_outputs_hook), uncompiled():
        yield model


@contextmanager
def emitting(neurons: Iterable[FSN], spikes: bool) -> Iterator[None]:
    """Have ``neurons`` give spikes, or values alone. The newest block that is open decides."""
    block = object()
    settings = dict.fromkeys(neurons, spikes)
    try:
        with _lock:
            _open_blocks[block] = settings
            _switch(settings)
        yield
    finally:
        with _lock:
            del _open_blocks[block]
            _switch(settings)


def _switch(neurons: Iterable[FSN]) -> None:
    in_force: dict[FSN, bool] = {}
    for settings in _open_blocks.values():
        in_force.update(settings)
    for neuron in neurons:
        vars(neuron)["_emits_spikes"] = in_force.get(neuron, False)


@contextmanager
def uncompiled() -> Iterator[None]:
    """Run compiled models eagerly, since a compiled graph knows neither spikes nor new hooks."""
    if not is_compiler_loaded():
        yield
        return
    block = object()
    with _lock:
        if not _eager_blocks:
            _eager_stance.enter_context(torch.compiler.set_stance("force_eager"))
        _eager_blocks.add(block)
    try:
        yield
    finally:
        with _lock:
            _eager_blocks.remove(block)
            if not _eager_blocks:
                _eager_stance.close()


def plain_outputs(outputs: Any) -> Any:
    """A model's outputs without their spike trains."""
    if any(isinstance(leaf, SpikeTensor) for leaf in tree_leaves(outputs)):
        return tree_map_only(SpikeTensor, plain, outputs)
    return outputs


def _plain_outputs_hook(model: nn.Module, inputs: Any, outputs: Any) -> Any:
    return plain_outputs(outputs)
