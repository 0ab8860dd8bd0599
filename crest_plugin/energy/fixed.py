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
    sources: frozenset[int]


class FixedTensors:
    """What a model stores, and all that is computed from that alone, such as masked weights.

    A stored tensor that is not a parameter may be a recurrent state, so only parameters and what
    derives from them count as weights.
    """

    def __init__(self, model: nn.Module) -> None:
        self._entries: dict[int, _Entry] = {}
        for module in model.modules():
            stored = [*vars(module).values(), *module.buffers(recurse=False)]
            for value in stored:
                if isinstance(value, Tensor):
                    self.add([value], False, frozenset({id(value)}))
        for weight in model.parameters():
            self.add([weight], True, frozenset({id(weight)}))

    def __contains__(self, tensor: Tensor) -> bool:
        entry = self._entries.get(id(tensor))
        return (
            entry is not None and entry.tensor() is tensor and entry.writes == write_count(tensor)
        )

    def is_weight(self, tensor: Tensor) -> bool:
        """Whether the tensor is fixed, and derives from a parameter."""
        return tensor in self and self._entries[id(tensor)].is_weight

    def sources(self, tensors: Iterable[Tensor]) -> frozenset[int]:
        """The ids of the parameters behind these tensors, or failing any, of the stored tensors."""
        entries = [self._entries[id(tensor)] for tensor in tensors if tensor in self]
        weights = [entry for entry in entries if entry.is_weight]
        return frozenset(source for entry in weights or entries for source in entry.sources)

    def add(self, tensors: Iterable[Tensor], is_weight: bool, sources: frozenset[int]) -> None:
        """Take these as fixed, until something else writes to them."""
        for tensor in tensors:
            self._entries[id(tensor)] = _Entry(ref(tensor), write_count(tensor), is_weight, sources)

    def discard(self, tensors: Iterable[Tensor]) -> None:
        """Take these as depending on the input."""
        for tensor in tensors:
            self._entries.pop(id(tensor), None)
