"""The HOG of `tellapart.features.hog` as ONNX operators, for the default classifier's graphs.

A test holds the two forms together.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

BINS = 9
EPSILON = 1e-3
CLIP = 0.2


def hog_length(side: int, cell: int) -> int:
    return (side // cell - 1) ** 2 * 4 * BINS


def add_hog(builder: "GraphBuilder", planes: str, *, side: int, cell: int) -> str:
    """Add HOG of ``planes``, 3 × side × side values from 0 to 1, and return the flat result."""
    op = builder.op

    def difference(axis: int) -> str:
        after, before = (
            op("Slice", planes, [2], [side], [axis]),
            op("Slice", planes, [0], [-2], [axis]),
        )
        return op("Pad", op("Sub", after, before), [1, 1], "", [axis])

    down, across = difference(1), difference(2)
    squared = op("Add", op("Mul", down, down), op("Mul", across, across))
    strongest = op("ArgMax", squared, axis=0)
    down, across, squared = (op("GatherElements", x, strongest) for x in (down, across, squared))
    # ONNX has no atan2, and unsigned orientations need none; the tiny term avoids 0/0.
    angle = op("Atan", op("Div", down, op("Add", across, 1e-20)))
    centres = (np.arange(BINS) + 0.5).reshape(1, BINS, 1, 1)
    offset = op("Sub", op("Mul", angle, BINS / math.pi), centres)
    # The offset lies within −1.5 and 0.5 turns of the bins, so it wraps at most once.
    distance = op("Min", op("Abs", offset), op("Abs", op("Add", offset, float(BINS))))
    votes = op("Mul", op("Relu", op("Sub", 1.0, distance)), op("Sqrt", squared))
    cells = op("AveragePool", votes, kernel_shape=[cell, cell], strides=[cell, cell])
    cells = op("Transpose", cells, perm=[0, 2, 3, 1])
    count = side // cell - 1
    corners = [
        op("Slice", cells, [row, column], [row + count, column + count], [1, 2])
        for row in (0, 1)
        for column in (0, 1)
    ]

    def normalised(blocks: str) -> str:
        squares = op("ReduceSumSquare", blocks, [3])
        return op("Div", blocks, op("Sqrt", op("Add", squares, EPSILON**2)))

    blocks = normalised(op("Min", normalised(op("Concat", *corners, axis=3)), CLIP))
    return op("Reshape", blocks, [-1])
