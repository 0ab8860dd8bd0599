"""The table of networks."""

from collections.abc import Callable
from typing import Any

from torch import nn

from crest_plugin.functional.checks import one_of
from crest_plugin.models.convnet import ConvNet
from crest_plugin.models.neurons import named_neurons

MODELS: dict[str, Callable[..., nn.Module]] = {"convnet": ConvNet}


def create_model(
    name: str, *, neuron: str = "fsn", steps: int = 5, learn_alpha: bool = False, **options: Any
) -> nn.Module:
    """An untrained network.

    Args:
        name: ``"convnet"``.
        neuron: ``"fsn"``, ``"fsn-bp"``, ``"lif"`` (SpikingJelly's, trained by STBP) or ``"relu"``.
        steps: K of the few-spikes neurons, or T of the LIF network.
        learn_alpha: Learn each hidden FSN's α.
        **options: The network's own arguments, such as ``num_classes`` and ``widths``.
    """
    one_of("the model's name", name, MODELS)
    return MODELS[name](named_neurons(neuron, steps, learn_alpha), **options)
