"""The private and undocumented parts of snnTorch that the package reads. A test checks each."""

import sys
from contextlib import ExitStack

import torch
from torch import nn

from crest_plugin.torch_internals import unsaved_buffers

NEURON_PACKAGE = "snntorch._neurons"


def has_state(module: nn.Module) -> bool:
    """Whether this is a ``SpikingNeuron``."""
    return "reset_mechanism_val" in dict(module.named_buffers(recurse=False))


def reset_until(undo: ExitStack, neuron: nn.Module) -> None:
    """Reset a ``SpikingNeuron``, and give it its state back when ``undo`` closes."""
    for name, buffer in neuron.named_buffers(recurse=False, remove_duplicate=False):
        undo.callback(setattr, neuron, name, buffer)
    for name in unsaved_buffers(neuron):
        setattr(neuron, name, torch.zeros_like(neuron.get_buffer(name)))


def enlist(neuron: nn.Module) -> None:
    """Let ``snntorch.utils.reset`` reach a copy: only the constructor adds to its list."""
    sys.modules["snntorch"].SpikingNeuron.instances.append(neuron)
