"""A traced integer network as a NIR graph. Whatever reaches a NIR node is summed."""

from collections.abc import Callable
from typing import Any

import nir
import numpy as np
import onnx
from onnx import numpy_helper

from crest_plugin.errors import InputError
from crest_plugin.export.nir_memory import Chains
from crest_plugin.export.tracing import INPUT, attributes, layer_of

_WORDS = {"MaxPool": "max-pooling", "Concat": "concatenation", "Resize": "upsampling"}


def as_nir(model: onnx.ModelProto, with_memory: Chains, metadata: dict[str, str]) -> nir.NIRGraph:
    """The graph of one sample, from a model that was traced with a batch of one."""
    builder = _Builder(model.graph, with_memory)
    return nir.NIRGraph(builder.nodes, builder.edges, metadata)


class _Builder:
    def __init__(self, graph: onnx.GraphProto, with_memory: Chains) -> None:
        self._with_memory = with_memory
        self.nodes: dict[str, Any] = {}
        self.edges: list[tuple[str, str]] = []
        self._constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        self._shapes = {
            value.name: tuple(size.dim_value for size in value.type.tensor_type.shape.dim[1:])
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        translations: dict[str, Callable[..., list[str] | None]] = {
            "Neuron": self._neuron,
            "Memory": self._memory,
            "Synapses": self._synapses,
            "Add": self._sum,
            "Reshape": self._reshape,
            "Identity": self._reshape,
            "AveragePool": self._average_pool,
            "ReduceMean": self._mean,
        }
        # For each tensor, the nodes whose outputs add up to it.
        terms = {INPUT: self._node("input", nir.Input(np.array(self._shapes[INPUT])), [])}
        for node in graph.node:
            translate = translations.get(node.op_type)
            operands = [terms[name] for name in node.input if name in terms]
            found = translate(node, *operands) if translate and operands else None
            if not found:
                what = _WORDS.get(node.op_type, f"such {node.op_type}")
                raise InputError(f"NIR has no {what}, which {layer_of(node)} uses; export to ONNX")
            terms[node.output[0]] = found
        for output in graph.output:
            if output.name not in terms:
                raise InputError("NIR gives no neuron's state out; return the spikes alone")
            shape = np.array(self._shapes[output.name])
            self._node("output", nir.Output(shape), terms[output.name])

    def _node(self, name: str, node: Any, sources: list[str]) -> list[str]:
        if name in self.nodes:
            name = f"{name}#{len(self.nodes)}"
        self.nodes[name] = node
        self.edges += [(source, name) for source in sources]
        return [name]

    def _neuron(self, node: onnx.NodeProto, potential: list[str]) -> list[str]:
        """Each step fires, passes its weight on, and takes it from the later steps' potential."""
        settings, name = attributes(node), layer_of(node)
        value = []
        ones = np.ones(self._shapes[node.output[0]], np.float32)
        steps = settings["top"].bit_length()
        for step in range(1, steps + 1):
            weight = ones * np.float32(settings["quantum"] * 2 ** (steps - step))
            # NIR fires above its threshold, and an FSN at it too.
            threshold = nir.Threshold(np.nextafter(weight, np.float32(0)))
            spikes = self._node(f"{name}.fire{step}", threshold, potential)
            value += self._node(f"{name}.weigh{step}", nir.Scale(weight), spikes)
            if step < steps:
                reset = self._node(f"{name}.reset{step}", nir.Scale(-weight), spikes)
                potential = potential + reset
        return value

    def _memory(self, node: onnx.NodeProto, x: list[str]) -> list[str]:
        for name, part in self._with_memory[attributes(node)["layer"].decode()].items():
            x = self._node(name, part, x)
        return x

    def _synapses(self, node: onnx.NodeProto, x: list[str]) -> list[str] | None:
        settings, shape = attributes(node), self._shapes[node.input[0]]
        weight, bias, unit, _, fraction = (self._constants[name] for name in node.input[1:])
        weight = weight * (unit / settings["quantum"]).reshape(-1, *[1] * (weight.ndim - 1))
        weight, bias = weight.astype(np.float32), ((bias + fraction) * unit).astype(np.float32)
        if weight.ndim == 2 and len(shape) == 1:
            return self._node(layer_of(node), nir.Affine(weight, bias), x)
        # NIR works out wrong shapes for grouped and for oblong kernels.
        if weight.ndim == 4 and settings["group"] == 1 and weight.shape[2] == weight.shape[3]:
            sizes = (tuple(settings[key]) for key in ("strides", "pads", "dilations"))
            return self._node(layer_of(node), nir.Conv2d(shape[1:], weight, *sizes, 1, bias), x)
        return None

    def _sum(self, node: onnx.NodeProto, *operands: list[str]) -> list[str] | None:
        terms = [name for operand in operands for name in operand]
        is_same_shape = len({self._shapes.get(name) for name in node.input}) == 1
        has_repeats = len(set(terms)) < len(terms)  # NIR has one edge between two nodes
        return terms if len(operands) == 2 and is_same_shape and not has_repeats else None

    def _reshape(self, node: onnx.NodeProto, x: list[str]) -> list[str] | None:
        before, after = self._shapes[node.input[0]], self._shapes[node.output[0]]
        if before == after:
            return x
        return self._flattened(node, before, x) if after == (np.prod(before),) else None

    def _average_pool(self, node: onnx.NodeProto, x: list[str]) -> list[str] | None:
        settings = attributes(node)
        is_padded = any(settings.get("pads", ())) or settings.get("ceil_mode")
        if len(settings["kernel_shape"]) != 2 or is_padded:
            return None
        return self._pooled(node, settings["kernel_shape"], settings["strides"], x)

    def _mean(self, node: onnx.NodeProto, x: list[str]) -> list[str] | None:
        before, after = self._shapes[node.input[0]], self._shapes[node.output[0]]
        axes = self._constants.get(node.input[-1], np.zeros(1))
        if len(before) != 3 or sorted(axes % 4) != [2, 3]:
            return None
        pooled = self._pooled(node, before[1:], before[1:], x)
        return pooled if len(after) == 3 else self._flattened(node, (before[0], 1, 1), pooled)

    def _pooled(self, node: onnx.NodeProto, size: Any, stride: Any, x: list[str]) -> list[str]:
        pool = nir.AvgPool2d(np.array(size), np.array(stride), np.zeros(2, int))
        return self._node(f"{layer_of(node)}.pool", pool, x)

    def _flattened(self, node: onnx.NodeProto, shape: tuple[int, ...], x: list[str]) -> list[str]:
        return self._node(f"{layer_of(node)}.flatten", nir.Flatten(np.array(shape), 0), x)
