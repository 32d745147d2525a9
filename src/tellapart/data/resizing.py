"""The bicubic resize to a model's size, by Pillow and as ONNX operators, equal in every pixel.

ONNX's own Resize rounds a few pixels the other way. That is enough to move an int8 backbone's
answer, so Pillow's fixed-point arithmetic is followed here.
"""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

_REDUCING_GAP = 3
"""Boxes of pixels are averaged first, as long as that many remain for each pixel of the result."""
_INEXACT = (3, 5)
"""Pillow rounds some boxes of these sides down, so the next smaller side is taken."""
_ONE = 2.0**22


def resize(picture: Image.Image, size: int) -> Image.Image:
    """Squash to a square, the width first. Left to Pillow, the order varies with its release."""
    factors = (max(1, side // (size * _REDUCING_GAP)) for side in picture.size)
    across, down = (factor - (factor in _INEXACT) for factor in factors)
    width, height, cubic = picture.width / across, picture.height / down, Image.Resampling.BICUBIC
    picture = picture.reduce((across, down)) if across * down > 1 else picture
    narrow = picture.resize((size, picture.height), cubic, (0, 0, width, picture.height))
    return narrow.resize((size, size), cubic, (0, 0, size, height))


def add_resize(builder: "GraphBuilder", image: str, size: int) -> str:
    """Add the resize of height × width × 3 bytes to size × size × 3."""
    op, cast = builder.op, builder.cast
    sides = op("Shape", image, end=2)
    factors = op("Max", op("Div", sides, size * _REDUCING_GAP), 1)
    for side in _INEXACT:
        factors = op("Where", op("Equal", factors, side), side - 1, factors)
    planes = _reduced(builder, op("Transpose", image, perm=[2, 0, 1]), sides, factors)
    # Pillow holds the extent that is left in single precision.
    extents = op("Div", cast(sides, np.float64), cast(factors, np.float64))
    extents = cast(cast(extents, np.float32), np.float64)
    for axis in (1, 0):  # The width first, with whole grey levels after each pass.
        length = op("Gather", op("Shape", planes), 2)
        weights = _weights(builder, op("Gather", extents, axis), length, size)
        sums = op("Div", op("MatMul", planes, weights), builder.precise(_ONE))
        levels = op("Floor", op("Add", sums, builder.precise(0.5)))
        planes = op("Clip", levels, builder.precise(0), builder.precise(255))
        planes = op("Transpose", planes, perm=[0, 2, 1])
    return cast(op("Transpose", planes, perm=[1, 2, 0]), np.uint8)


def _reduced(builder: "GraphBuilder", planes: str, sides: str, factors: str) -> str:
    """Average boxes of ``factors`` pixels. Those at the far edges may be smaller."""
    op, cast = builder.op, builder.cast
    boxes = op("Div", op("Add", sides, op("Sub", factors, 1)), factors)
    margins = op("Sub", op("Mul", boxes, factors), sides)
    planes = cast(op("Pad", planes, op("Concat", [0, 0, 0, 0], margins, axis=0)), np.float32)
    (down, rows), (across, columns) = (
        [op("Gather", pair, [axis]) for pair in (factors, boxes)] for axis in (0, 1)
    )
    sums = op("Reshape", planes, op("Concat", op("Mul", rows, 3), down, [-1], axis=0))
    sums = op("Reshape", op("ReduceSum", sums, [1]), op("Concat", [-1], across, axis=0))
    sums = op("Reshape", op("ReduceSum", sums, [1]), op("Concat", [3], rows, columns, axis=0))
    counts = []
    for axis in (0, 1):
        side, factor = (op("Gather", pair, axis) for pair in (sides, factors))
        counts.append(
            cast(op("Min", op("Sub", side, op("Range", 0, side, factor)), factor), np.float32)
        )
    areas = op("Mul", op("Unsqueeze", counts[0], [1]), counts[1])
    rounded = op("Add", sums, op("Floor", op("Div", areas, 2.0)))
    return op("Floor", op("Div", cast(rounded, np.float64), cast(areas, np.float64)))


def _weights(builder: "GraphBuilder", extent: str, length: str, size: int) -> str:
    """Return the (length, size) whole-number weights of the cubic with a = −½."""
    op, number = builder.op, builder.precise
    scale = op("Div", extent, number(size))
    centres = op("Mul", number(np.arange(size) + 0.5), scale)
    places = op("Unsqueeze", builder.cast(op("Range", 0, length, 1), np.float64), [1])
    offsets = op("Add", op("Sub", places, centres), number(0.5))
    x = op("Abs", op("Mul", offsets, op("Div", number(1), op("Max", scale, number(1)))))
    # Each piece is held to its own span, at whose ends the other is zero.
    near, far = op("Min", x, number(1)), op("Clip", x, number(1), number(2))

    def polynomial(value: str, *coefficients: float) -> str:
        total = number(coefficients[0])
        for coefficient in coefficients[1:]:
            total = op("Add", op("Mul", total, value), number(coefficient))
        return total

    raw = op("Add", polynomial(near, 1.5, -2.5, 0, 1), polynomial(far, -0.5, 2.5, -4, 2))
    scaled = op("Mul", op("Div", raw, op("ReduceSum", raw, [0])), number(_ONE))
    return op("Mul", op("Sign", scaled), op("Floor", op("Add", op("Abs", scaled), number(0.5))))
