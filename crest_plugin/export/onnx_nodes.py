"""Collecting the nodes and constants of an ONNX graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper


class Nodes:
    """Takes each new tensor's name from ``names``, which a graph shares with those inside it."""

    def __init__(self, names: Iterator[str]) -> None:
        self.names = names
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}

    def constant(self, array: Any) -> str:
        """Add a constant, and give its name."""
        name = next(self.names)
        self.constants[name] = np.asarray(array)
        return name

    def add(self, operator: str, *inputs: Any, **settings: Any) -> str:
        """Add a node whose inputs are names or arrays, and give its output's name."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        self.nodes.append(helper.make_node(operator, names, [next(self.names)], **settings))
        return self.nodes[-1].output[0]
