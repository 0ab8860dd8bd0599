"""Vectors of ``WIDTH`` floats for Numba kernels, which LLVM fits to any processor's registers.

Numba vectorises only a loop's innermost level. With these, a recurrence can be that level.
They have arithmetic and comparisons, with each other and with numbers. Compiled code only.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32  # several registers' worth, so that their latencies overlap
_INT32 = ir.IntType(32)
_Indices = ir.VectorType(_INT32, WIDTH)


class Lanes(types.Type):
    """Numba's type of such a vector."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _InRegisters(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        is_mask = kind.dtype == types.boolean
        element = ir.IntType(1) if is_mask else manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _repeated(builder: Any, number: Any) -> Any:
    empty = ir.Constant(ir.VectorType(number.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, number, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_Indices, None))


def _as_lanes(context: Any, builder: Any, operand: Any, own: Any, kind: Lanes) -> Any:
    if isinstance(own, Lanes):
        return operand
    return _repeated(builder, context.cast(builder, operand, own, kind.dtype))


def _llvm_call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(kind: Lanes) -> str:
    return f"v{WIDTH}f{kind.dtype.bitwidth}"


@intrinsic
def filled(_typing: Any, number: Any, dtype: Any) -> Any:
    """``number`` in every lane."""
    kind = Lanes(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_lanes(context, builder, arguments[0], number, kind)

    return kind(number, dtype), generate


@contextmanager
def _access(builder: Any, kind: Lanes, address: Any, index: Any, count: Any) -> Iterator[Any]:
    """The vector's address, an element's bytes, and the branches for all of it and for a part."""
    itemsize = index.type(kind.dtype.bitwidth // 8)
    start = builder.inttoptr(builder.add(address, builder.mul(index, itemsize)), cgutils.voidptr_t)
    with builder.if_else(
        builder.icmp_signed(">=", count, count.type(WIDTH)), likely=True
    ) as branches:
        yield start, itemsize, *branches


@intrinsic
def load(_typing: Any, address: Any, index: Any, count: Any, dtype: Any) -> Any:
    """At most ``count`` elements from ``index`` of the array at ``address``. Other lanes are 1."""
    kind = Lanes(dtype.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(kind)
        result, padded = (cgutils.alloca_once(builder, vector) for _ in range(2))
        with _access(builder, kind, *arguments[:3]) as (start, itemsize, whole, part):
            with whole:
                lanes = builder.load(builder.bitcast(start, vector.as_pointer()), align=1)
                builder.store(lanes, result)
            with part:
                builder.store(ir.Constant(vector, [1.0] * WIDTH), padded)
                cgutils.raw_memcpy(builder, padded, start, arguments[2], itemsize)
                builder.store(builder.load(padded), result)
        return builder.load(result)

    return kind(types.int64, types.int64, types.int64, dtype), generate


@intrinsic
def store(_typing: Any, address: Any, index: Any, count: Any, lanes: Any) -> Any:
    """The inverse of ``load``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[3]
        with _access(builder, lanes, *arguments[:3]) as (start, itemsize, whole, part):
            with whole:
                builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=1)
            with part:
                held = cgutils.alloca_once_value(builder, vector)
                cgutils.raw_memcpy(builder, start, held, arguments[2], itemsize)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64, types.int64, lanes), generate


def _of_two(emit: Callable[..., Any], compares: bool = False) -> Any:
    """An intrinsic of two operands, one of which may be a number."""

    @intrinsic
    def function(_typing: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Lanes) else right

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return emit(builder, *(_as_lanes(context, builder, *pair, kind) for pair in pairs))

        return (Lanes(types.boolean) if compares else kind)(left, right), generate

    return function


def _define(symbol: Any, function: Any) -> None:
    @overload(symbol)
    def for_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba compares the signatures
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: function(left, right)
        return None


def _comparison(sign: str) -> Any:
    return _of_two(lambda builder, a, b: builder.fcmp_ordered(sign, a, b), compares=True)


for _symbol, _function in {
    operator.add: _of_two(ir.IRBuilder.fadd),
    operator.sub: _of_two(ir.IRBuilder.fsub),
    operator.mul: _of_two(ir.IRBuilder.fmul),
    operator.truediv: _of_two(ir.IRBuilder.fdiv),
    operator.and_: _of_two(ir.IRBuilder.and_),
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
    operator.gt: _comparison(">"),
    operator.ge: _comparison(">="),
}.items():
    _define(_symbol, _function)


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """As NumPy's. One of the two may be a number."""
    kind = chosen if isinstance(chosen, Lanes) else other

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(arguments[0], *(_as_lanes(context, builder, *p, kind) for p in pairs))

    return kind(mask, chosen, other), generate


def _of_one(name: str) -> Any:
    @intrinsic
    def function(_typing: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _llvm_call(
                builder, f"llvm.{name}.{_suffix(lanes)}", arguments[0].type, arguments
            )

        return lanes(lanes), generate

    return function


floor, ceil, absolute = map(_of_one, ("floor", "ceil", "fabs"))
