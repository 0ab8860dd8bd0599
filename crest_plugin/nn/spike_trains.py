"""Spike trains, and what tensor operations do to them.

A tensor on spikes is the sum of one or more trains. Each rule below takes the trains of an
operation's operands and gives those of its result, or None if the result is not on spikes.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from crest_plugin.nn.few_spikes import count_bits
from crest_plugin.nn.fused import plane


@dataclass(frozen=True)
class Train:
    """The binary spikes of many neurons, packed as the bits of one integer each."""

    levels: Tensor
    steps: int
    quantum: float  # the weight of the last step; each earlier one weighs twice the next
    from_lif: bool = False  # the paper's energy equations charge such spikes differently

    def planes(self, dtype: torch.dtype) -> Iterator[tuple[float, Tensor]]:
        """Each step's weight and its plane of 0 and 1, first step first."""
        for bit in reversed(range(self.steps)):
            yield self.quantum * 2**bit, plane(self.levels, bit, dtype)

    @cached_property
    def spike_counts(self) -> Tensor:
        """The number of spikes of each neuron."""
        return count_bits(self.levels, self.steps)

    def with_levels(self, levels: Tensor) -> "Train":
        """The same code on other neurons."""
        return replace(self, levels=levels)


Trains = tuple[Train, ...]


@dataclass(frozen=True)
class Call:
    """One call of a torch function, and the trains that its operands had before it ran."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    trains: list[Trains]  # of args[0] and args[1], or of each tensor in a list at args[0]

    def on(self, first: Any) -> Any:
        """The same call with another first argument."""
        return self.function(first, *self.args[1:], **self.kwargs)


def _moved(call: Call, result: Tensor) -> Trains:
    return tuple(train.with_levels(call.on(train.levels)) for train in call.trains[0])


def _reshaped(call: Call, result: Tensor) -> Trains | None:
    if result.dtype != call.args[0].dtype:  # view(dtype) reads the bits anew
        return None
    return tuple(t.with_levels(t.levels.reshape(result.shape)) for t in call.trains[0])


def _copied(call: Call, result: Tensor) -> Trains | None:
    if not result.is_floating_point():
        return None
    return tuple(t.with_levels(t.levels.to(result.device)) for t in call.trains[0])


def _sampled(call: Call, result: Tensor) -> Trains:
    """Like ``_moved``, for operations that lack integer kernels."""
    return tuple(
        t.with_levels(call.on(t.levels.float()).to(t.levels.dtype)) for t in call.trains[0]
    )


def _padded(call: Call, result: Tensor) -> Trains | None:
    fill = call.args[3] if len(call.args) > 3 else call.kwargs.get("value")
    return None if fill else _sampled(call, result)


def _interpolated(call: Call, result: Tensor) -> Trains | None:
    return _sampled(call, result) if call.kwargs.get("mode", "").startswith("nearest") else None


def _max_pooled(call: Call, result: Tensor) -> Trains:
    """Each window passes on the trains of the neuron with the greatest value."""
    if len(call.trains[0]) == 1 and call.trains[0][0].quantum > 0:
        return _sampled(call, result)  # the greatest level is the greatest value
    name = call.function.__name__
    with_indices = getattr(functional, f"{name}_with_indices")
    _, winners = with_indices(call.args[0].detach(), *call.args[1:], **call.kwargs)
    start = {"1d": -1, "2d": -2, "3d": -3}[name[-2:]]  # the first pooled dimension
    return tuple(
        t.with_levels(t.levels.flatten(start).gather(-1, winners.flatten(start)).view(result.shape))
        for t in call.trains[0]
    )


def _dropped_out(call: Call, result: Tensor) -> Trains | None:
    if "training" not in call.kwargs or call.kwargs["p"] == 1:
        return None
    if not call.kwargs["training"]:
        return call.trains[0]
    kept = tuple(t.with_levels(t.levels * (result != 0)) for t in call.trains[0])
    return _scaled(kept, 1 / (1 - call.kwargs["p"]))


def _multiplied(call: Call, result: Tensor) -> Trains | None:
    factor = _number(call)
    return _scaled(call.trains[0], factor) if factor else None


def _divided(call: Call, result: Tensor) -> Trains | None:
    divisor = _number(call)
    return _scaled(call.trains[0], 1 / divisor) if divisor else None


def _added(call: Call, result: Tensor) -> Trains | None:
    if _number(call) == 0:  # as Python's sum() starts
        return call.trains[0]
    if call.kwargs or len(call.args) != 2 or not all(call.trains):
        return None
    first, second = call.trains
    return tuple(t.with_levels(t.levels.expand(result.shape)) for t in first + second)


def _joined(call: Call, result: Tensor) -> Trains | None:
    """Trains of one code are joined; an operand that lacks the code is silent in it."""
    if not all(call.trains):
        return None
    operands = [_by_code(trains) for trains in call.trains]
    codes = {code: train for operand in operands for code, train in operand.items()}
    joined = []
    for code, train in codes.items():
        levels = [
            operand[code].levels if code in operand else train.levels.new_zeros(tensor.shape)
            for operand, tensor in zip(operands, call.args[0], strict=True)
        ]
        joined.append(train.with_levels(call.on(levels)))
    return tuple(joined)


def _by_code(trains: Trains) -> dict[tuple[Any, ...], Train]:
    """Each train under its code, and its number among the trains of that code."""
    seen: Counter[tuple[Any, ...]] = Counter()
    coded = {}
    for train in trains:
        code = (train.steps, train.quantum, train.from_lif)
        seen[code] += 1
        coded[*code, seen[code]] = train
    return coded


def _scaled(trains: Trains, factor: float) -> Trains:
    return tuple(replace(train, quantum=train.quantum * factor) for train in trains)


def _number(call: Call) -> float | None:
    """The second operand, if it is a plain number and the only other argument."""
    is_number = len(call.args) == 2 and not call.kwargs and isinstance(call.args[1], int | float)
    return call.args[1] if is_number else None


def split(call: Call, results: Sequence[Tensor]) -> list[Trains]:
    """The trains of each piece that ``chunk``, ``split`` or ``unbind`` cut."""
    cut = [[t.with_levels(piece) for piece in call.on(t.levels)] for t in call.trains[0]]
    return [tuple(pieces[i] for pieces in cut) for i in range(len(results))]


SPLITS = frozenset({"chunk", "split", "split_with_sizes", "tensor_split", "unbind"})
JOINS = frozenset({"cat", "concat", "concatenate", "stack"})
_FUNCTIONS_OF_RULE = {
    _moved: "__getitem__ permute transpose t swapaxes movedim select narrow index_select "
    "expand expand_as repeat repeat_interleave tile flip roll",
    _reshaped: "view view_as reshape reshape_as flatten unflatten squeeze unsqueeze",
    _copied: "contiguous clone detach to type_as float double half bfloat16 cpu cuda",
    _sampled: "channel_shuffle pixel_shuffle pixel_unshuffle",
    _padded: "pad",
    _interpolated: "interpolate",
    _max_pooled: "max_pool1d max_pool2d max_pool3d "
    "adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
    _dropped_out: "dropout dropout1d dropout2d dropout3d",
    _multiplied: "mul mul_ __mul__ __rmul__ __imul__",
    _divided: "div div_ __truediv__ __itruediv__",
    _added: "add add_ __add__ __radd__ __iadd__",
    _joined: " ".join(JOINS),
}
RULES = {name: rule for rule, names in _FUNCTIONS_OF_RULE.items() for name in names.split()}
