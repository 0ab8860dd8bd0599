"""Copying a model that may be in the middle of a run."""

import copy
import sys
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from crest_plugin.inspection.hosts import lineage


def copy_with(model: nn.Module, substitutes: dict[nn.Module, Any]) -> nn.Module:
    """A deep copy in which every reference to a substituted module leads to its substitute.

    The copy is a new object, so ``reset_net``'s cached list of modules cannot be stale for it.
    """
    memo: dict[int, Any] = {id(module): new for module, new in substitutes.items()}
    for module in model.modules():
        # Potentials left by a training step are part of a graph, which deepcopy refuses.
        for state in tree_leaves(vars(module)):
            if isinstance(state, Tensor) and not state.is_leaf:
                memo[id(state)] = state.detach().clone()
    copied = copy.deepcopy(model, memo)
    for module in copied.modules():
        # snnTorch resets the neurons in this list, which only their constructor adds to.
        if "snntorch.SpikingNeuron" in lineage(module):
            sys.modules["snntorch"].SpikingNeuron.instances.append(module)
    return copied
