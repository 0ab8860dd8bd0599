"""A tensor that looks like a neuron's value and carries its spikes to the next layer."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from crest_plugin.nn import few_spikes, fused, synapse
from crest_plugin.nn.spike_trains import JOINS, RULES, SPLITS, Call, Train, Trains, split
from crest_plugin.torch_internals import DisableTorchFunctionSubclass, tree_map_only, write_count

_AS_PLAIN_TENSOR = frozenset({"__deepcopy__", "__reduce_ex__", "__repr__", "__format__"})


class SpikeTensor(Tensor):
    """A value with its spike trains.

    Synapses compute from the trains, the operations in ``RULES`` pass them on, and any
    other operation reads the value and gives a plain tensor. Writing to the tensor, or to a view
    of it, voids the trains.
    """

    _trains: Trains = ()
    _writes_at_trains = -1  # the tensor's write count when it got them

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not all(issubclass(kind, Tensor) for kind in types):
            return NotImplemented  # a wrapper such as Brevitas's QuantTensor unwraps itself first
        if not all(issubclass(cls, kind) for kind in types):  # another subclass, with its own rules
            args, kwargs = tree_map_only(SpikeTensor, plain, (args, kwargs))
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        with DisableTorchFunctionSubclass():
            if name in _AS_PLAIN_TENSOR:
                return func(plain(args[0]), *args[1:], **kwargs)
            synapses = synapses_of(func, args, kwargs)
            if synapses and synapses.trains:
                return synapses.integrate()
            if not args or "out" in kwargs or not (name in RULES or name in SPLITS):
                return func(*args, **kwargs)

            operands = args[0] if name in JOINS else args[:2]
            call = Call(func, args, kwargs, [trains_of(operand) for operand in operands])
            result = func(*args, **kwargs)
            if not call.trains[0] or result is NotImplemented:
                return result
            if name in SPLITS:
                return tuple(map(carry, result, split(call, result)))
            trains = RULES[name](call, result)
            return carry(result, trains) if trains else result

    @property
    def data(self) -> Tensor:
        # Unlike the real .data, this shares the version counter, so that writes are noticed.
        return self.detach()

    @data.setter
    def data(self, data: Tensor) -> None:
        self._trains = ()
        Tensor.data.__set__(self, data)  # type: ignore[attr-defined]


def emit(value_of: Callable[..., Tensor], u: Tensor, steps: int, alpha: few_spikes.Alpha) -> Tensor:
    """The output of a few-spikes neuron: ``value_of(u, steps, alpha)``, with its spikes."""
    fixed_alpha = float(alpha.detach() if isinstance(alpha, Tensor) else alpha)
    levels = fused.packed_spikes(u, steps, fixed_alpha)
    train = Train(levels, steps, few_spikes.quantum_of(steps, fixed_alpha))
    return carry(value_of(u, steps, alpha), (train,))


def emit_counted(value: Tensor, steps: int, unit: float, dtype: torch.dtype) -> Tensor:
    """A ``value`` of whole ``unit``s, in ``dtype`` and with its spikes."""
    return carry(value.to(dtype), (train_in(value, steps, unit),))


def train_in(value: Tensor, steps: int, unit: float) -> Train:
    """The spikes of a ``value`` of whole ``unit``s."""
    inside_level = few_spikes.at_least_float32(value.detach()) + unit / 2
    return Train(fused.packed_spikes(inside_level, steps, unit * 2**steps), steps, unit)


def carry(value: Tensor, trains: Trains) -> SpikeTensor:
    """``value`` as a tensor that carries ``trains``, whose weighted sum it must be."""
    with DisableTorchFunctionSubclass():
        if value.is_inference():  # it has no version counter
            with torch.inference_mode(False):
                return carry(value.clone(), trains)
        carrier = value if isinstance(value, SpikeTensor) else value.as_subclass(SpikeTensor)
        carrier._trains, carrier._writes_at_trains = trains, write_count(carrier)
    return carrier


def trains_of(operand: Any) -> Trains:
    """The trains whose weighted sum is ``operand``; none if it is not on spikes."""
    if not isinstance(operand, SpikeTensor):
        return ()
    with DisableTorchFunctionSubclass():
        return operand._trains if write_count(operand) == operand._writes_at_trains else ()


def plain(tensor: Tensor) -> Tensor:
    """The tensor's value alone."""
    return tensor.as_subclass(Tensor) if isinstance(tensor, SpikeTensor) else tensor


def synapses_of(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> synapse.Synapses | None:
    """The call as synapses, if it is a convolution, a linear layer or a matrix product."""
    name = getattr(function, "__name__", "")
    if name not in synapse.NAMES or "out" in kwargs:
        return None
    options = dict(kwargs)
    operands = [options.pop(key) for key in ("input", "weight", "other", "mat2") if key in options]
    args = (*args, *operands)
    is_second_on_spikes = name in synapse.PRODUCTS and trains_of(args[1]) and not trains_of(args[0])
    position = 1 if is_second_on_spikes else 0
    return synapse.Synapses(function, args, options, position, trains_of(args[position]))
