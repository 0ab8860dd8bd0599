"""Copying a model that may be in the middle of a run."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import nn

from crest_plugin.inspection import snntorch_internals
from crest_plugin.inspection.graph import tensors_in
from crest_plugin.inspection.hosts import is_host_neuron, lineage
from crest_plugin.nn.fsn import FSN


def copy_with(model: nn.Module, substitutes: Mapping[nn.Module, nn.Module]) -> nn.Module:
    """A deep copy in which every reference to a substituted module leads to its substitute."""
    return Copier(model).whole(substitutes)


class Copier:
    """Makes one deep copy of a model, in which what the model shares is still shared."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._memo: dict[int, Any] = {}
        for module in model.modules():
            # Potentials left by a training step are part of a graph, which deepcopy refuses.
            for state in tensors_in(vars(module)):
                if not state.is_leaf:
                    self._memo[id(state)] = state.detach().clone()

    def part(self, part: Any) -> Any:
        """What stands for this part of the model in the copy."""
        return copy.deepcopy(part, self._memo)

    def whole(self, substitutes: Mapping[nn.Module, nn.Module]) -> nn.Module:
        """The copy. It is a new object, so ``reset_net``'s cached list of modules is not stale."""
        self._memo |= {id(module): new for module, new in substitutes.items()}
        copied = self.part(self._model)
        for module in copied.modules():
            if is_host_neuron(module) and "snntorch.SpikingNeuron" in lineage(module):
                snntorch_internals.enlist(module)
        _keep_activations_in_use(self._model, copied)
        return copied


def _keep_activations_in_use(model: nn.Module, copied: nn.Module) -> None:
    """Stop torch's transformer layers from running a ReLU of their own instead."""
    originals = dict(model.named_modules())
    for name, module in copied.named_modules():
        activation = dict(module.named_children()).get("activation")
        if isinstance(module, nn.TransformerDecoderLayer) and activation is not None:
            # Copying sets this attribute to F.relu unless it is there, which hides the module.
            in_use = getattr(originals.get(name), "activation", None)
            if isinstance(activation, FSN) or isinstance(in_use, nn.Module):
                vars(module)["activation"] = activation
        elif isinstance(module, nn.TransformerEncoderLayer) and isinstance(activation, FSN):
            module.activation_relu_or_gelu = 0  # or its fused kernel is used without gradients
        elif isinstance(module, nn.TransformerEncoder) and _holds_fsn(module):
            module.use_nested_tensor = False  # only that kernel takes them


def _holds_fsn(model: nn.Module) -> bool:
    return any(isinstance(module, FSN) for module in model.modules())
