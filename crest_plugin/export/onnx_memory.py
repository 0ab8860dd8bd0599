"""``nn/dynamics.py``'s neuron in ONNX's operators. They run in its order, so they round alike."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from crest_plugin.export.layers import as_array
from crest_plugin.export.onnx_nodes import Nodes
from crest_plugin.export.tracing import attributes
from crest_plugin.nn.dynamics import Dynamics, Setting


def add_memory(
    graph: Nodes, node: onnx.NodeProto, dynamics: Dynamics, unit: Setting
) -> tuple[str, str]:
    """Add what a ``Memory`` node computes, and give the names of its value and its state."""
    settings, (currents, *given) = attributes(node), node.input
    if given:
        (state,) = given
    else:
        shape = graph.add("Shape", currents, start=settings["is_sequence"])
        state = graph.add("Expand", np.float32(dynamics.rest), shape)
    if not settings["is_sequence"]:
        return _Step(graph, dynamics).add(currents, state, unit)

    # A Scan takes any number of steps.
    body, inputs = Nodes(graph.names), [next(graph.names), next(graph.names)]
    value, after = _Step(body, dynamics).add(inputs[1], inputs[0], unit)
    outputs = (
        [after, value, body.add("Identity", after)] if settings["keeps_all"] else [after, value]
    )
    constants = [numpy_helper.from_array(array, name) for name, array in body.constants.items()]
    step = helper.make_graph(body.nodes, "step", _floats(inputs), _floats(outputs), constants)
    results = [next(graph.names) for _ in outputs]
    scan = helper.make_node("Scan", [state, currents], results, body=step, num_scan_inputs=1)
    graph.nodes.append(scan)
    return results[1], results[2 if settings["keeps_all"] else 0]


def _floats(names: list[str]) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


class _Step:
    def __init__(self, graph: Nodes, dynamics: Dynamics) -> None:
        self._add, self._dynamics = graph.add, dynamics
        self._decay, self._threshold, self._rest = (
            graph.constant(as_array(setting))
            for setting in (dynamics.decay, dynamics.threshold, dynamics.rest)
        )

    def add(self, current: str, state: str, unit: Setting) -> tuple[str, str]:
        """The value that one step sends, and the next state."""
        update = self._late_update if self._dynamics.resets_late else self._update
        drive = self._add("Mul", current, as_array(self._dynamics.gain))
        total, state = update(state, drive)
        for _ in range(self._dynamics.merged - 1):
            sent, state = update(state, drive)
            total = self._add("Add", total, sent)
        return self._add("Mul", total, as_array(unit)), state

    def _update(self, state: str, drive: str) -> tuple[str, str]:
        if self._dynamics.rest:
            above_rest = self._leaked(self._add("Sub", state, self._rest))
            potential = self._add("Add", self._add("Add", above_rest, self._rest), drive)
        else:
            potential = self._add("Add", self._leaked(state), drive)
        if self._dynamics.is_readout:
            return potential, potential
        level = self._level(potential)
        return level, self._reset(potential, level)

    def _late_update(self, state: str, drive: str) -> tuple[str, str]:
        earlier = self._level(state)
        if self._dynamics.reset == "subtract":
            potential = self._reset(self._add("Add", self._leaked(state), drive), earlier)
        else:
            potential = self._add("Add", self._leaked(self._reset(state, earlier)), drive)
        level = self._level(potential)
        if self._dynamics.also_resets_at_once:
            return level, self._reset(potential, self._add("Sub", level, earlier))
        return level, potential

    def _leaked(self, potential: str) -> str:
        return self._add("Mul", potential, self._decay)

    def _reset(self, potential: str, level: str) -> str:
        if self._dynamics.reset == "subtract":
            return self._add("Sub", potential, self._add("Mul", level, self._threshold))
        if self._dynamics.reset == "none":
            return potential
        fired = level if self._dynamics.top == 1 else self._add("Min", level, np.float32(1))
        kept = self._add("Mul", self._add("Sub", np.float32(1), fired), potential)
        if not self._dynamics.rest:
            return kept
        return self._add("Add", kept, self._add("Mul", fired, self._rest))

    def _level(self, potential: str) -> str:
        is_strict, top = self._dynamics.resets_late, self._dynamics.top
        if top == 1:
            fires = self._add(
                "Greater" if is_strict else "GreaterOrEqual", potential, self._threshold
            )
            return self._add("Cast", fires, to=TensorProto.FLOAT)
        ratio = self._add("Div", potential, self._threshold)
        if is_strict:
            level = self._add("Sub", self._add("Ceil", ratio), np.float32(1))
        else:
            level = self._add("Floor", ratio)
        return self._add("Clip", level, np.float32(0), np.float32(top))
