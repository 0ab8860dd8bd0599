"""Giving a layer other numbers of inputs and outputs."""

from torch import nn

from crest_plugin.errors import InputError

Resizable = nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d


def resize(layer: nn.Module, outputs: int, inputs: int) -> None:
    """Change the layer in place, and draw its weights anew."""
    if not isinstance(layer, Resizable) or getattr(layer, "groups", 1) != 1:
        raise InputError(f"a {type(layer).__name__} cannot be resized; replace it yourself")
    if isinstance(layer, nn.Linear):
        layer.out_features, layer.in_features = outputs, inputs
    else:
        layer.out_channels, layer.in_channels = outputs, inputs
    layer.weight = nn.Parameter(layer.weight.new_empty(outputs, inputs, *layer.weight.shape[2:]))
    if layer.bias is not None:
        layer.bias = nn.Parameter(layer.bias.new_empty(outputs))
    layer.reset_parameters()
