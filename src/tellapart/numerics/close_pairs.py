"""Each row's most similar rows, in near-linear time.

A small set is searched exactly. A large one is cut into small cells several times over, each time
by the nearest of other rows drawn at random, and searched within the cells. Very close rows seldom
fall apart every time.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.threads import parallel_map, serial_blas

_EXACT, _CELL, _TREES, _PIVOTS = 3000, 400, 6, 32
_MERGED_AT_ONCE = 16_384


def most_similar(rows: Floats, count: int) -> tuple[Floats, Ints]:
    """Return the products with, and positions of, each unit row's ``count`` nearest other rows.

    The nearest comes first. Where there are too few, the product is −∞.
    """
    every = np.arange(len(rows))
    if len(rows) <= _EXACT:
        return _within(rows, every, count)

    def search(seed: int) -> tuple[Floats, Ints]:
        products = np.empty((len(rows), count), np.float32)
        places = np.empty((len(rows), count), np.int32)
        for cell in _cells(rows, every, np.random.default_rng(seed)):
            products[cell], places[cell] = _within(rows, cell, count)
        return products, places

    def merged(so_far: tuple[Floats, Ints], found: tuple[Floats, Ints]) -> tuple[Floats, Ints]:
        for at in (slice(start, start + _MERGED_AT_ONCE) for start in every[::_MERGED_AT_ONCE]):
            products, places = (
                np.hstack([a[at], b[at]]) for a, b in zip(so_far, found, strict=True)
            )
            order = places.argsort(axis=1)
            products, places = (np.take_along_axis(table, order, 1) for table in (products, places))
            # An empty place holds any position, which must not hide a true neighbour.
            is_again = (places[:, 1:] == places[:, :-1]) & (products[:, :-1] > -np.inf)
            products[:, 1:][is_again] = -np.inf
            best = np.argsort(-products, axis=1)[:, :count]
            so_far[0][at], so_far[1][at] = (
                np.take_along_axis(x, best, 1) for x in (products, places)
            )
        return so_far

    with serial_blas():
        return reduce(merged, parallel_map(search, range(_TREES)))


def largest(table: Floats, count: int) -> tuple[Floats, Ints]:
    """Return each row's largest values and their columns, leaving −∞ in their place."""
    values = np.empty((len(table), count), table.dtype)
    columns, rows = np.empty((len(table), count), np.intp), np.arange(len(table))
    for rank in range(count):
        columns[:, rank] = best = table.argmax(axis=1)
        values[:, rank], table[rows, best] = table[rows, best], -np.inf
    return values, columns


def _within(rows: Floats, cell: Ints, count: int) -> tuple[Floats, Ints]:
    own = rows[cell]
    table = own @ own.T
    np.fill_diagonal(table, -np.inf)
    products, columns = largest(table, count)
    return products, cell[columns]


def _cells(rows: Floats, cell: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    if len(cell) <= _CELL:
        yield cell
        return
    pivots = rng.choice(cell, min(_PIVOTS, 2 * len(cell) // _CELL), replace=False)
    nearest = ((rows if len(cell) == len(rows) else rows[cell]) @ rows[pivots].T).argmax(axis=1)
    # Equal rows all go to one pivot, and must be parted for the cutting to end.
    if np.bincount(nearest).max() > 0.9 * len(cell):
        nearest = 2 * nearest + rng.integers(2, size=len(cell))
    for part in np.unique(nearest):
        yield from _cells(rows, cell[nearest == part], rng)
