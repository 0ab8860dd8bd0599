"""An integer network as an ONNX graph in which synapses and neurons are nodes of our own."""

import logging
import warnings
from ast import literal_eval
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.export.layers import traced_neuron
from crest_plugin.nn.fsn import FSN

INPUT = "frames"
_OPSET = 18


def traced(model: nn.Module, example: Tensor, batch_dim: int | None) -> onnx.ModelProto:
    """The graph, with any size along ``batch_dim``. A layer that cannot be traced is named."""
    free_sizes = None
    if batch_dim is not None:
        free_sizes = [{batch_dim: "batch"}]
        if example.shape[batch_dim] == 1:  # a size that torch would take for a constant
            example = torch.cat([example, example], batch_dim)
    try:
        graph = _export(model, (example,), input_names=[INPUT], dynamic_shapes=free_sizes)
    except torch.onnx.OnnxExporterError as error:
        name, module = _culprit(model, example)
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{name} ({type(module).__name__}) cannot be exported: {cause}") from error
    sizes = graph.graph.input[0].type.tensor_type.shape.dim
    if batch_dim is not None and not sizes[batch_dim].dim_param:
        raise InputError(f"the model fixes the size of axis {batch_dim}; pass another batch_dim")
    return graph


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """The node's attributes as Python values."""
    return {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}


def layer_of(node: onnx.NodeProto) -> str:
    """The name of the module that the node comes from."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    *modules, _ = literal_eval(notes.get("pkg.torch.onnx.name_scopes", "['']"))
    return modules[-1] if modules and modules[-1] else "the model"


def _export(module: nn.Module, arguments: tuple[Any, ...], **options: Any) -> onnx.ModelProto:
    with _quiet(), ExitStack() as undo:
        for neuron in module.modules():
            if isinstance(neuron, FSN):
                undo.callback(vars(neuron).pop, "_value_of")
                vars(neuron)["_value_of"] = traced_neuron
        program = torch.onnx.export(
            module, arguments, dynamo=True, opset_version=_OPSET, verbose=False, **options
        )
    assert program is not None
    return program.model_proto


def _culprit(model: nn.Module, example: Tensor) -> tuple[str, nn.Module]:
    """The innermost module that fails on its own."""
    inputs: dict[nn.Module, tuple[Any, ...]] = {}
    with ExitStack() as undo, torch.no_grad():
        for module in model.modules():
            undo.enter_context(module.register_forward_pre_hook(inputs.__setitem__))
        model(example.clone())

    def search(name: str, module: nn.Module) -> tuple[str, nn.Module] | None:
        try:
            if module in inputs:
                _export(module, inputs[module])
                return None
        except torch.onnx.OnnxExporterError:
            pass
        for child_name, child in module.named_children():
            if found := search(f"{name}.{child_name}" if name else child_name, child):
                return found
        return (name, module) if name and module in inputs else None

    return search("", model) or ("the model", model)


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the exporter's remarks on its own workings."""
    with warnings.catch_warnings(), ExitStack() as undo:
        warnings.simplefilter("ignore")
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        yield
