"""Lowering our own nodes to ONNX's integer operators.

A neuron commutes with whatever only moves or picks values. So it is drawn back through those to
the convolutions that feed it, which then give its levels directly, and no float is made between.
"""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from crest_plugin.export.layers import DOMAIN
from crest_plugin.export.onnx_memory import add_memory
from crest_plugin.export.onnx_nodes import Nodes
from crest_plugin.export.tracing import attributes

_MOVES = frozenset(
    "Concat Split Slice MaxPool Resize Reshape Flatten Transpose Squeeze Unsqueeze Identity".split()
)


def lowered(model: onnx.ModelProto, network: nn.Module) -> onnx.ModelProto:
    """The ``model`` that was traced from ``network``, in standard operators alone."""
    lowering = _Lowering(model.graph, network)
    needed, nodes = {output.name for output in model.graph.output}, []
    for node in reversed(lowering.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            del node.metadata_props[:]  # they name the exporting machine's files
            nodes.append(node)
    constants = [
        numpy_helper.from_array(array, name)
        for name, array in lowering.constants.items()
        if name in needed
    ]
    inputs = [onnx.ValueInfoProto(name=v.name, type=v.type) for v in model.graph.input]
    outputs = [onnx.ValueInfoProto(name=v.name, type=v.type) for v in model.graph.output]
    graph = helper.make_graph(nodes[::-1], "crest_plugin", inputs, outputs, constants)
    opsets = [opset for opset in model.opset_import if not opset.domain]
    return helper.make_model(graph, opset_imports=opsets, ir_version=model.ir_version)


class _Lowering(Nodes):
    """Fills ``nodes`` with each tensor as floats, and as levels where those are asked for."""

    def __init__(self, graph: onnx.GraphProto, network: nn.Module) -> None:
        super().__init__(f"integer_{number}" for number in count())
        self._network = network
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer
        }
        self._producers: dict[str, onnx.NodeProto] = {}
        self._levels: dict[tuple[str, float, int], str] = {}
        self._shapes = {
            value.name: [size.dim_value for size in value.type.tensor_type.shape.dim]
            for value in (*graph.value_info, *graph.output)
        }
        for node in chain.from_iterable(map(self._unsplit, graph.node)):
            self._producers |= dict.fromkeys(node.output, node)
            if node.domain != DOMAIN:
                self.nodes.append(node)
                continue
            for result, output in zip(self._results(node), node.output, strict=True):
                self.nodes.append(helper.make_node("Identity", [result], [output]))

    def _unsplit(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """The node, or a convolution for each piece that it cuts from one: some need no floats."""
        source = self._producers.get(node.input[0]) if node.op_type == "Split" else None
        settings = attributes(source) if source and source.op_type == "Synapses" else {}
        if not source or settings.get("group") != 1 or attributes(node).get("axis") != 1:
            yield node
            return
        stop = 0
        for output in node.output:
            start, stop = stop, stop + self._shapes[output][1]
            arrays = [self.constants[name][start:stop] for name in source.input[1:]]
            inputs = [source.input[0], *map(self.constant, arrays)]
            yield helper.make_node("Synapses", inputs, [output], domain=DOMAIN, **settings)

    def _results(self, node: onnx.NodeProto) -> tuple[str, ...]:
        if node.op_type == "Memory":
            # From the neuron itself, since traced settings would be rounded in another way.
            settings = attributes(node)
            neuron: Any = self._network.get_submodule(settings["layer"].decode())
            step = torch.empty(self._shapes[node.output[0]][settings["is_sequence"] :])
            return add_memory(self, node, *neuron.settings(step))
        return (self._neuron(node) if node.op_type == "Neuron" else self._potentials(node),)

    def _neuron(self, node: onnx.NodeProto) -> str:
        quantum, top = (attributes(node)[key] for key in ("quantum", "top"))
        if top < 256:
            levels = self._as_levels(node.input[0], quantum, top)
        else:
            levels = self._floored(node.input[0], quantum, top)
        return self.add("Mul", self._as_floats(levels), np.float32(quantum))

    def _as_floats(self, integers: str | np.ndarray) -> str:
        return self.add("Cast", integers, to=TensorProto.FLOAT)

    def _potentials(self, node: onnx.NodeProto) -> str:
        settings = attributes(node)
        weight, bias, unit, _, fraction = (self.constants[name] for name in node.input[1:])
        x, geometry = (
            self._input_levels(node) if settings["top"] else node.input[0],
            _geometry(settings),
        )
        # ONNX Runtime's ConvInteger is ten times slower than its MatMulInteger.
        by_patches = settings["top"] and weight.ndim == 4 and geometry["group"] == 1
        if by_patches:
            x = self._patches(x, weight.shape[2:], self._shapes[node.output[0]][2:], geometry)
            weight, geometry = weight.transpose(0, 2, 3, 1).reshape(len(weight), -1), {}
        shape = (-1, *[1] * (weight.ndim - 2))
        operator, weight = ("Conv", weight) if geometry else ("MatMul", weight.T)
        if settings["top"]:
            sums = self._as_floats(self.add(f"{operator}Integer", x, weight, **geometry))
        else:
            sums = self.add(operator, x, self._as_floats(weight), **geometry)
        # After an Add, ONNX Runtime folds the unit into float weights, and whole sums get rounded.
        addition = "Sum" if settings["feeds_memory"] else "Add"
        sums = self.add(addition, sums, (bias + fraction).astype(np.float32).reshape(shape))
        potentials = self.add("Mul", sums, unit.reshape(shape))
        return self.add("Transpose", potentials, perm=[0, 3, 1, 2]) if by_patches else potentials

    def _input_levels(self, node: onnx.NodeProto) -> str:
        settings = attributes(node)
        if not settings["rounds_input"]:
            return self._as_levels(node.input[0], settings["quantum"], settings["top"])
        ratio = self.add("Div", node.input[0], np.float32(settings["quantum"]))
        return self.add("Cast", self.add("Round", ratio), to=TensorProto.UINT8)

    def _patches(self, x: str, kernel: Any, size: list[int], geometry: dict[str, Any]) -> str:
        """``[B, H, W, taps·C]``: what each output of ``size`` reads of ``x`` ``[B, C, ...]``."""
        x, strides = self.add("Transpose", x, perm=[0, 2, 3, 1]), np.array(geometry["strides"])
        if any(geometry["pads"]):
            x = self.add("Pad", x, [0, *geometry["pads"][:2], 0] * 2)
        if np.prod(kernel) == strides.prod() == 1:
            return x
        starts = np.array(list(np.ndindex(kernel))) * geometry["dilations"]
        reach = (np.array(size) - 1) * strides + 1
        taps = [self.add("Slice", x, start, start + reach, [1, 2], strides) for start in starts]
        return self.add("Concat", *taps, axis=3)

    def _as_levels(self, name: str, quantum: float, top: int) -> str:
        """clamp(floor(tensor / quantum), 0, top) as uint8."""
        if (name, quantum, top) in self._levels:
            return self._levels[name, quantum, top]
        node = self._producers.get(name, onnx.NodeProto())
        settings = attributes(node)
        if node.op_type == "Neuron" and settings["quantum"] == quantum and settings["top"] <= top:
            levels = self._as_levels(node.input[0], quantum, settings["top"])
        elif node.op_type == "Synapses" and self._gives_levels(node, quantum):
            levels = self.add("Clip", self._divided(node), np.uint8(0), np.uint8(top))
        elif node.op_type in _MOVES and settings.get("mode", b"nearest") == b"nearest":
            moved = len(node.input) if node.op_type == "Concat" else 1
            inputs = [self._as_levels(item, quantum, top) for item in node.input[:moved]]
            outputs = [next(self.names) for _ in node.output]
            self.nodes.append(
                helper.make_node(node.op_type, inputs + node.input[moved:], outputs, **settings)
            )
            for output, as_levels in zip(node.output, outputs, strict=True):
                self._levels[output, quantum, top] = as_levels
            levels = self._levels[name, quantum, top]
        else:
            levels = self.add("Cast", self._floored(name, quantum, top), to=TensorProto.UINT8)
        self._levels[name, quantum, top] = levels
        return levels

    def _floored(self, name: str, quantum: float, top: int) -> str:
        ratio = self.add("Floor", self.add("Div", name, np.float32(quantum)))
        return self.add("Clip", ratio, np.float32(0), np.float32(top))

    def _gives_levels(self, node: onnx.NodeProto, quantum: float) -> bool:
        settings = attributes(node)
        has_divisors = self.constants[node.input[4]].all()
        return bool(_geometry(settings) and settings["next"] == quantum and has_divisors)

    def _divided(self, node: onnx.NodeProto) -> str:
        """(sums + bias) // divisor, from 0 to 255, by an operator that rounds to nearest."""
        settings, weight = attributes(node), node.input[1]
        _, bias, _, divisor, _ = (self.constants[name] for name in node.input[1:])
        levels = self._input_levels(node)
        unscaled = (np.float32(1), np.uint8(0))  # a scale and a zero point
        divided = ((1 / divisor).astype(np.float32), np.int8(0))
        operands = (levels, *unscaled, weight, *divided, *unscaled, bias - divisor // 2)
        return self.add("QLinearConv", *operands, **_geometry(settings))


def _geometry(settings: dict[str, Any]) -> dict[str, Any]:
    if "pads" not in settings:
        return {}
    kept = {name: settings[name] for name in ("strides", "dilations", "group")}
    return kept | {"pads": settings["pads"] * 2}
