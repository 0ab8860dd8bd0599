"""Finding how many samples a batch holds, when time may come first."""

from typing import Any

from torch import Tensor, nn

from crest_plugin.errors import InputError
from crest_plugin.inspection.hosts import is_multi_step, is_time_first


class SampleCounter:
    """Gathers evidence from one run of a model on ``arguments``."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        batch = next((argument for argument in arguments if isinstance(argument, Tensor)), None)
        if batch is None or not batch.ndim or not batch.numel():
            raise InputError(
                "profile needs a tensor with at least one sample among the model's inputs"
            )
        self._shape = batch.shape
        self._is_time_first = False
        self._size_at_first_neuron: int | None = None
        self._rows_taken: set[int] = set()

    def see_layer(self, layer: nn.Module, given: Tensor, is_neuron: bool) -> None:
        """Note the input of a layer."""
        if self._leads_like_the_batch(given) and is_time_first(layer, given):
            self._is_time_first = True
        if self._size_at_first_neuron is None:
            if is_multi_step(layer) and given.ndim > 1:
                self._size_at_first_neuron = given.shape[1]
            elif is_neuron and given.ndim > 0:
                self._size_at_first_neuron = given.shape[0]

    def see_function(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Note a call that may be part of a loop over the first dimension."""
        if name not in ("__getitem__", "unbind") or not self._leads_like_the_batch(args[0]):
            return
        if args[0].ndim > len(self._shape):  # such as attention's stack of query, key and value
            return
        position = args[1] if len(args) > 1 else kwargs.get("dim", 0)
        if name == "unbind":
            self._rows_taken.update(range(self._shape[0]) if position == 0 else ())
            return
        row = position[0] if isinstance(position, tuple) and position else position
        if isinstance(row, int):
            self._rows_taken.add(row % self._shape[0])

    def count(self, batch_dim: int | None) -> int:
        """The number of samples, or a refusal if the run left that open."""
        if batch_dim is not None:
            return self._shape[batch_dim]
        sizes = self._shape[:2]
        if self._is_time_first or self._size_at_first_neuron == sizes[-1]:
            return sizes[-1]
        if len(self._rows_taken) == sizes[0] > 1 and sizes[0] != sizes[-1]:
            raise InputError(
                f"the model steps through dimension 0 of its input {list(self._shape)}, which may "
                "be time; give profile batch_dim=1 if it is, or batch_dim=0 if it counts samples"
            )
        return sizes[0]

    def _leads_like_the_batch(self, tensor: Tensor) -> bool:
        return tensor.ndim > 1 and tensor.shape[:2] == self._shape[:2]
