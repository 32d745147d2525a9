"""Short vectors for kernels: 64 bytes of floats that stay in registers.

Numba vectorises one loop at a time, and cannot keep several vector sums alive across it, which is
what a matrix product needs. These functions give it LLVM's own vector type, which LLVM maps to
whatever the processor has. They can be called only from kernels, and check no bounds.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

BYTES = 64

emitted: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's type for 16 float32 or 8 float64 values."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: int) -> Any:
    """Emit a pointer to ``count`` elements at a flat offset of an array of that ``kind``."""
    start = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), count)
    return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())


def call(builder: Any, name: str, result: Any, operands: Any, **flags: Any) -> Any:
    """Emit a call of one of LLVM's own functions, for the type of the vector among its operands."""
    vector = next(x.type for x in operands if isinstance(x.type, ir.VectorType))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, operands, **flags)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    return address(context, builder, kind, arguments[0], arguments[1], Lanes(kind.dtype).count)


@emitted
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Return the lanes that start at a flat offset of a C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return (Lanes(array.dtype)(array, types.intp), generate) if array.layout == "C" else None


@emitted
def store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write lanes at a flat offset of a C-contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return (types.void(array, types.intp, lanes), generate) if array.layout == "C" else None


def _spread(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@emitted
def add_scaled(typing: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """Return total + factor·lanes, for a scalar factor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0].type
        operands = [_spread(builder, vector, arguments[1]), arguments[2], arguments[0]]
        return call(builder, "fmuladd", vector, operands)

    return total(total, total.dtype, total), generate


@emitted
def at_most(typing: Any, lanes: Any, limit: Any) -> Any:
    """Return an integer whose bit i says whether lane i is at most ``limit``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        limits = _spread(builder, arguments[0].type, arguments[1])
        bits = builder.bitcast(
            builder.fcmp_ordered("<=", arguments[0], limits), ir.IntType(lanes.count)
        )
        return builder.zext(bits, ir.IntType(64))

    return types.int64(lanes, lanes.dtype), generate


@emitted
def without(typing: Any, lanes: Any, lane: Any) -> Any:
    """Return the lanes with that one infinite, if there is such a lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers = ir.VectorType(ir.IntType(32), lanes.count)
        chosen = _spread(builder, numbers, arguments[1])
        is_chosen = builder.icmp_signed("==", numbers(list(range(lanes.count))), chosen)
        return builder.select(is_chosen, arguments[0].type([math.inf] * lanes.count), arguments[0])

    return lanes(lanes, types.int32), generate


@emitted
def smallest(typing: Any, lanes: Any) -> Any:
    """Return the least lane. None may be NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = arguments[0].type.element
        flags = ("nnan", "nsz")
        return call(builder, "vector.reduce.fmin", element, arguments, fastmath=flags)

    return lanes.dtype(lanes), generate


@emitted
def lowest_bit(typing: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@emitted
def count_bits(typing: Any, bits: Any) -> Any:
    """Return how many bits are set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate
