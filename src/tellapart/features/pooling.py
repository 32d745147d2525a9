"""Pooling local descriptors over the cells of a grid.

On a grid of ``side`` × ``side`` cells, a descriptor centred at column x of an image ``width`` wide
falls in column min(⌊side·x/width⌋, side − 1), and likewise for rows. Cells are listed row by row.
"""

import numpy as np

from tellapart.core.arrays import Floats, Ints


def grid_cells(centres: Floats, shape: tuple[int, int], side: int) -> Ints:
    """Return the cell of each (row, column) in ``centres`` (n, 2), in an image of that shape."""
    cells = np.minimum((side * centres / np.asarray(shape)).astype(np.intp), side - 1)
    return cells[:, 0] * side + cells[:, 1]


def mean_pooling_matrix(shape: tuple[int, int], side: int) -> Floats:
    """Return P (side², n) such that P @ tokens holds each cell's mean; an empty cell gives zeros.

    The n tokens lie row by row on a regular grid of that shape.
    """
    centres = np.indices(shape).reshape(2, -1).T + 0.5
    members = grid_cells(centres, shape, side) == np.arange(side * side)[:, None]
    return (members / np.maximum(members.sum(axis=1, keepdims=True), 1)).astype(np.float32)
