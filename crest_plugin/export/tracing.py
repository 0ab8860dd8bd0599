"""An integer network as an ONNX graph in which synapses and neurons are nodes of our own."""

import logging
import warnings
from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.export.layers import traced_memory, traced_neuron
from crest_plugin.export.state import State, state_passed_through
from crest_plugin.inspection import snntorch_internals
from crest_plugin.inspection.hosts import fresh_state
from crest_plugin.nn.fsn import FSN
from crest_plugin.nn.memory import Remembering, remembering_neurons

INPUT, BATCH = "frames", "batch"
_OPSET = 18


def traced(
    model: nn.Module,
    example: Tensor,
    free_axes: Mapping[int, str],
    states: Sequence[State] = (),
) -> onnx.ModelProto:
    """The graph, with ``states`` as further inputs and outputs. A layer that fails is named.

    The input takes any size along ``free_axes``, which they name, unless the model fixes it.
    """
    arguments: list[Any] = [example]
    names = [INPUT, *(state.port.input for state in states)]
    free_sizes: list[Any] = [dict(free_axes)]
    try:
        with ExitStack() as undo:
            if any(remembering_neurons(model)):
                undo.enter_context(state_passed_through(model, states))
                arguments.append([torch.full(state.shape, state.rest) for state in states])
                free_sizes.append([{0: BATCH} for _ in states])
            options = {"dynamic_shapes": free_sizes} if free_axes else {}
            graph = _export(model, tuple(arguments), input_names=names, **options)
    except torch.onnx.OnnxExporterError as error:
        name, module = _culprit(model, example)
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(f"{name} ({type(module).__name__}) cannot be exported: {cause}") from error
    for output, state in zip(reversed(graph.graph.output), reversed(states), strict=False):
        graph.graph.node.append(
            onnx.helper.make_node("Identity", [output.name], [state.port.output])
        )
        graph.graph.value_info.append(output)
        output.name = state.port.output
    _name_axes(graph.graph, free_axes)
    return graph


def _name_axes(graph: onnx.GraphProto, free_axes: Mapping[int, str]) -> None:
    """Torch keeps symbols of its own if an argument is an empty list."""
    sizes = graph.input[0].type.tensor_type.shape.dim
    names = {sizes[axis].dim_param: name for axis, name in free_axes.items()}
    for value in (*graph.input, *graph.output):
        for size in value.type.tensor_type.shape.dim:
            if size.dim_param:
                size.dim_param = names.get(size.dim_param, size.dim_param)


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    """The node's attributes as Python values."""
    return {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}


def layer_of(node: onnx.NodeProto) -> str:
    """The name of the module that the node comes from."""
    notes = {entry.key: entry.value for entry in node.metadata_props}
    *modules, _ = literal_eval(notes.get("pkg.torch.onnx.name_scopes", "['']"))
    return modules[-1] if modules and modules[-1] else "the model"


def _export(module: nn.Module, arguments: tuple[Any, ...], **options: Any) -> onnx.ModelProto:
    with _quiet(), snntorch_internals.resetting_only(module), ExitStack() as undo:
        for name, layer in module.named_modules():
            for method, stand_in in _stand_ins(name, layer).items():
                undo.callback(vars(layer).pop, method)
                vars(layer)[method] = stand_in
        program = torch.onnx.export(
            module, arguments, dynamo=True, opset_version=_OPSET, verbose=False, **options
        )
    assert program is not None
    return program.model_proto


def _stand_ins(name: str, layer: nn.Module) -> dict[str, Any]:
    """What makes a neuron one node, by the method that it replaces."""
    if isinstance(layer, Remembering) and layer.remembers:
        memory = partial(traced_memory, layer, name)
        return {"over_time": partial(memory, True), "one_step": partial(memory, False)}
    return {"_value_of": traced_neuron} if isinstance(layer, FSN) else {}


def _culprit(model: nn.Module, example: Tensor) -> tuple[str, nn.Module]:
    """The innermost module that fails on its own."""
    inputs: dict[nn.Module, tuple[Any, ...]] = {}
    with ExitStack() as undo, torch.no_grad(), snntorch_internals.resetting_only(model):
        undo.enter_context(fresh_state(model))
        for module in model.modules():
            undo.enter_context(module.register_forward_pre_hook(inputs.__setitem__))
        model(example.clone())

    def search(name: str, module: nn.Module) -> tuple[str, nn.Module] | None:
        try:
            if module in inputs:
                if not isinstance(module, FSN):
                    with fresh_state(module):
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
