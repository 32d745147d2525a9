"""Totals over the gaps between two rows, for kernels.

Each function takes (X, i, Z, j, limit) for C-contiguous arrays of one type: bytes or floats. It
works through the rows in long vectors, written out for LLVM because Numba's own loops are four
times slower on bytes, and stops early once the total exceeds ``limit``.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from tellapart.numerics.lanes import address, call, emitted

_LONG_BYTES, _SHORT_COUNT = 256, 16
_ANY_ORDER = ("reassoc", "nnan", "nsz", "contract")
_INT, _DOUBLE = ir.IntType(32), ir.DoubleType()


def _of_bytes(builder: Any, kind: str, x: Any, z: Any) -> Any:
    wide = ir.VectorType(_INT, x.type.count)
    gap = builder.sub(builder.zext(x, wide), builder.zext(z, wide))
    if kind == "squared":
        terms = builder.mul(gap, gap)
    elif kind == "absolute":
        terms = call(builder, "abs", wide, [gap, ir.IntType(1)(0)])
    else:
        terms = builder.sub(*(call(builder, end, x.type, [x, z]) for end in ("umax", "umin")))
    reduction = "vector.reduce.umax" if kind == "largest" else "vector.reduce.add"
    return builder.uitofp(call(builder, reduction, terms.type.element, [terms]), _DOUBLE)


def _of_floats(builder: Any, kind: str, x: Any, z: Any) -> Any:
    gap, element = builder.fsub(x, z), x.type.element
    terms = builder.fmul(gap, gap) if kind == "squared" else call(builder, "fabs", x.type, [gap])
    if kind == "largest":
        result = call(builder, "vector.reduce.fmax", element, [terms], fastmath=_ANY_ORDER)
    else:
        operands = [element(0), terms]
        result = call(builder, "vector.reduce.fadd", element, operands, fastmath=_ANY_ORDER)
    return builder.fpext(result, _DOUBLE)


def _of_vectors(builder: Any, kind: str, x: Any, z: Any) -> Any:
    is_bytes = isinstance(x.type.element, ir.IntType)
    if kind == "differing":
        differ = (builder.icmp_unsigned if is_bytes else builder.fcmp_unordered)("!=", x, z)
        count = builder.ctpop(builder.bitcast(differ, ir.IntType(x.type.count)))
        return builder.uitofp(count, _DOUBLE)
    return (_of_bytes if is_bytes else _of_floats)(builder, kind, x, z)


def _total(kind: str) -> Callable[..., float]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, (X, i, Z, j, limit) = signature.args[0], arguments
        length = builder.extract_value(context.make_array(array)(context, builder, X).shape, 1)
        result = cgutils.alloca_once_value(builder, _DOUBLE(0))
        done, start = builder.append_basic_block("done"), length.type(0)
        longest = 8 * _LONG_BYTES // array.dtype.bitwidth
        for count in (longest, _SHORT_COUNT, 1):
            step = length.type(count)
            stop = builder.sub(length, builder.urem(length, step))
            with cgutils.for_range_slice(builder, start, stop, step) as (at, _):
                x, z = (
                    builder.load(address(context, builder, array, rows, offset, count), align=1)
                    for rows, row in ((X, i), (Z, j))
                    for offset in [builder.add(builder.mul(row, length), at)]
                )
                part, before = _of_vectors(builder, kind, x, z), builder.load(result)
                if kind == "largest":
                    after = builder.select(builder.fcmp_ordered(">", part, before), part, before)
                else:
                    after = builder.fadd(before, part)
                builder.store(after, result)
                if count == longest:
                    onward = builder.append_basic_block("onward")
                    builder.cbranch(builder.fcmp_ordered(">", after, limit), done, onward)
                    builder.position_at_end(onward)
            start = stop
        builder.branch(done)
        builder.position_at_end(done)
        return builder.load(result)

    def typed(typing: Any, X: Any, i: Any, Z: Any, j: Any, limit: Any) -> Any:
        if X.layout == Z.layout == "C" and X.dtype == Z.dtype:
            return types.float64(X, types.intp, Z, types.intp, types.float64), generate
        return None

    typed.__name__ = kind
    return emitted(typed)


squared = _total("squared")
absolute = _total("absolute")
differing = _total("differing")
largest = _total("largest")
