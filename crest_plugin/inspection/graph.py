"""Following tensors back through the graph that autograd records."""

from collections import Counter
from typing import Any

from torch import Tensor
from torch.autograd.graph import Node

from crest_plugin.torch_internals import tree_leaves


def tensors_in(tree: Any) -> list[Tensor]:
    """The tensors in nested tuples, lists and dictionaries."""
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def count_readers(results: Any, readers: Counter[Node]) -> Counter[Node]:
    """Add to ``readers`` how often each node behind ``results`` is read, and return it."""
    pending = [tensor.grad_fn for tensor in tensors_in(results)]
    while pending:
        node = pending.pop()
        if node is None:
            continue
        if node not in readers:
            pending += [earlier for earlier, _ in node.next_functions]
        readers[node] += 1
    return readers
