"""Pooling local descriptors, or their codes, over the cells of grids.

On a grid of r × c cells, a descriptor centred at column x of an image ``width`` wide falls in
column min(⌊c·x/width⌋, c − 1), and likewise for rows. Regions are listed grid by grid, and row by
row.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.errors import TellapartError

Grids = tuple[tuple[int, int], ...]

_MOST_REGIONS = 1024


def grids_of(pyramid: Any) -> Grids:
    """Read a pyramid such as (1, 2, 4) or (1, "3x1"): a number n means n × n cells."""
    is_many = isinstance(pyramid, Sequence) and not isinstance(pyramid, str)
    grids = []
    for grid in pyramid if is_many else [pyramid]:
        found = isinstance(grid, Integral | str) and re.fullmatch(
            r"([1-9]\d*)(?:x([1-9]\d*))?", str(grid)
        )
        if not found:
            raise TellapartError(f"A pyramid lists grids such as 1, 2 or 3x1, not {grid!r}.")
        grids.append((int(found[1]), int(found[2] or found[1])))
    if not 1 <= sum(rows * columns for rows, columns in grids) <= _MOST_REGIONS:
        raise TellapartError(f"A pyramid needs 1 to {_MOST_REGIONS:,} regions, unlike {pyramid!r}.")
    return tuple(grids)


class Pyramid(NamedTuple):
    """Where descriptors lie. Each falls in one piece, and each region is made of whole pieces.

    So a code is pooled once, into its piece, however many grids there are.
    """

    pieces: Ints
    members: Bools
    """(regions, pieces): whether the piece is part of the region."""
    counts: Ints
    """How many descriptors each region holds."""

    @classmethod
    def of(cls, centres: Floats, shape: tuple[int, int], grids: Grids) -> "Pyramid":
        """Place the (row, column) ``centres`` (n, 2) of an image of that shape."""
        return _pyramid(np.asarray(centres, np.float64).tobytes(), tuple(shape), grids)

    def sums(self, of_pieces: Floats) -> Floats:
        if self.members.size == 1:
            return of_pieces
        return self.members.astype(of_pieces.dtype) @ of_pieces

    def means(self, of_pieces: Floats) -> Floats:
        """Turn the pieces' sums into the regions' means; an empty region gives zeros."""
        return self.sums(of_pieces) / self.counts.clip(1)[:, None].astype(of_pieces.dtype)

    def maxima(self, of_pieces: Floats) -> Floats:
        return np.array([of_pieces[own].max(axis=0, initial=0) for own in self.members])


@lru_cache(8)  # Images of one size share their pyramid.
def _pyramid(centres: bytes, shape: tuple[int, int], grids: Grids) -> Pyramid:
    points, first, regions = np.frombuffer(centres).reshape(-1, 2), 0, []
    for grid in grids:
        row, column = (points * grid / shape).astype(np.intp).clip(0, np.subtract(grid, 1)).T
        regions.append(first + row * grid[1] + column)
        first += grid[0] * grid[1]
    distinct, pieces = np.unique(np.transpose(regions), axis=0, return_inverse=True)
    members = np.zeros((first, len(distinct)), bool)
    members[distinct.T, np.arange(len(distinct))] = True
    return Pyramid(pieces.reshape(-1), members, np.bincount(np.ravel(regions), minlength=first))


def match_weights(grids: Grids) -> Floats:
    """Return each region's weight in the pyramid match kernel: ¼, ¼ and ½ for three grids."""
    weights = 2.0 ** (np.arange(len(grids)).clip(1) - len(grids))
    return np.repeat(weights, [rows * columns for rows, columns in grids]).astype(np.float32)


def mean_pooling_matrix(shape: tuple[int, int], side: int) -> Floats:
    """Return P (side², n) such that P @ tokens holds each cell's mean.

    The n tokens lie row by row on a regular grid of that shape.
    """
    pyramid = Pyramid.of(np.indices(shape).reshape(2, -1).T + 0.5, shape, grids_of(side))
    return pyramid.means(np.eye(pyramid.members.shape[1], dtype=np.float32)[:, pyramid.pieces])
