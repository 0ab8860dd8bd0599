"""Telling tensors that are the same for every input from those that inference must compute."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import ref

from torch import Tensor, nn

from crest_plugin.torch_internals import write_count


class _Entry(NamedTuple):
    tensor: ref[Tensor]  # its id may pass to another tensor
    writes: int
    is_weight: bool


class FixedTensors:
    """What a model stores, and all that is computed from that alone, such as masked weights.

    A stored tensor that is not a parameter may be a recurrent state, so only parameters and what
    derives from them count as weights.
    """

    def __init__(self, model: nn.Module) -> None:
        self._entries: dict[int, _Entry] = {}
        for module in model.modules():
            stored = [*vars(module).values(), *module.buffers(recurse=False)]
            self.add([value for value in stored if isinstance(value, Tensor)], is_weight=False)
        self.add(model.parameters(), is_weight=True)

    def __contains__(self, tensor: Tensor) -> bool:
        entry = self._entries.get(id(tensor))
        return (
            entry is not None and entry.tensor() is tensor and entry.writes == write_count(tensor)
        )

    def is_weight(self, tensor: Tensor) -> bool:
        """Whether the tensor is fixed, and derives from a parameter."""
        return tensor in self and self._entries[id(tensor)].is_weight

    def add(self, tensors: Iterable[Tensor], is_weight: bool) -> None:
        """Take these as fixed, until something else writes to them."""
        for tensor in tensors:
            self._entries[id(tensor)] = _Entry(ref(tensor), write_count(tensor), is_weight)

    def discard(self, tensors: Iterable[Tensor]) -> None:
        """Take these as depending on the input."""
        for tensor in tensors:
            self._entries.pop(id(tensor), None)
