"""Distances between vectors: L0, L1, L2, Lp, L∞ and cosine.

L0 counts the coordinates that differ. Cosine distance is 1 − x·z/(‖x‖‖z‖), computed as ½‖x − z‖² on
unit vectors, which keeps small values accurate; a zero vector lies at 1 from everything. Every
distance is summed from the differences themselves, and exactly so for whole numbers up to 255.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import map_blocks, run_blocks
from tellapart.numerics import gaps
from tellapart.numerics.compiled import inlined, kernel

MetricName = Literal["l0", "l1", "l2", "lp", "linf", "cosine"]

_POWERS = {"l0": 0.0, "l1": 1.0, "l2": 2.0, "linf": math.inf, "cosine": 2.0}
_SAFE_IN_FLOAT32 = (1e-12, 1e12)
_LARGEST = 1e140
_TILE_BYTES = 200_000


@dataclass(frozen=True)
class Metric:
    """The Lp distance for p = ``power``, or the cosine distance."""

    power: float
    is_cosine: bool = False

    @classmethod
    def named(cls, name: str, p: float = 2.0) -> "Metric":
        if name == "lp":
            if not isinstance(p, Real) or not p > 0:
                raise TellapartError(f"The Lp distance needs a p above 0, not {p!r}.")
            return cls(float(p))
        if not isinstance(name, str) or name not in _POWERS:
            raise TellapartError(f"The metric {name!r} is not one of {', '.join(_POWERS)} or lp.")
        return cls(_POWERS[name], name == "cosine")

    def prepare(self, rows: Array, side: int) -> Array:
        """Return finite rows as the kernels read them. ``side`` is 0 for queries, 1 for others."""
        rows = compact(rows)
        if not self.is_cosine:
            return rows
        norms = np.sqrt(np.einsum("nd,nd->n", rows, rows, dtype=np.float64))
        # Each side's zero vectors get an axis of their own, at right angles to everything.
        unit = np.zeros((len(rows), rows.shape[1] + 2), np.result_type(rows, np.float32))
        np.divide(rows, np.where(norms, norms, 1)[:, None].astype(unit.dtype), out=unit[:, :-2])
        unit[norms == 0, -1 - side] = 1
        return unit

    def finish(self, totals: Floats) -> Floats:
        """Turn the results of `total` into distances, in place."""
        if self.is_cosine:
            totals /= 2
        elif self.power == 2:
            np.sqrt(totals, out=totals)
        return totals


def compact(rows: Array) -> Array:
    """Return finite rows as bytes if they fit, and else as floats."""
    if rows.dtype == np.uint8:
        return np.ascontiguousarray(rows)
    with np.errstate(invalid="ignore"):
        if (rows[:8].astype(np.uint8) == rows[:8]).all():
            small = np.empty(rows.shape, np.uint8)
            if _copy_if_whole(np.ascontiguousarray(rows).reshape(-1), small.reshape(-1)):
                return small
    return as_floats(rows)


def unit_rows(X: Floats) -> Floats:
    """Scale each row to length 1; a zero row stays zero."""
    norms = np.sqrt(np.einsum("nd,nd->n", X, X, dtype=np.float64))[:, None]
    return (X / np.where(norms > 0, norms, 1)).astype(X.dtype, copy=False)


def extremes(rows: Array) -> tuple[float, float]:
    step = max(1, 200_000 // rows.shape[1])

    def ends(at: slice) -> list[float]:
        # Both ends of a short run are found while it is in the cache.
        runs = (rows[at][start : start + step] for start in range(0, at.stop - at.start, step))
        return [float(end) for run in runs for end in (run.min(), run.max())]

    found = [end for part in map_blocks(ends, len(rows), 16 * step) for end in part]
    return min(found), max(found)


def as_floats(rows: Array) -> Floats:
    """Return finite rows as C-contiguous floats, wide enough that their squares are safe."""
    largest = max(map(abs, extremes(rows)))
    if largest > _LARGEST:
        raise TellapartError(f"The value {largest:g} is too large for a distance. Scale the data.")
    is_safe = largest == 0 or _SAFE_IN_FLOAT32[0] < largest < _SAFE_IN_FLOAT32[1]
    return np.ascontiguousarray(rows, np.result_type(rows, np.float32 if is_safe else np.float64))


@kernel
def _copy_if_whole(values: Array, out: Array) -> bool:
    is_whole = True
    for index in range(len(values)):
        small = np.uint8(np.int32(min(max(values[index], 0), 255)))
        out[index] = small
        is_whole &= small == values[index]
    return is_whole


@inlined
def total(X: Array, i: int, Z: Array, j: int, power: float, limit: float) -> float:
    """Return what ranks Z[j] as a neighbour of X[i]: the distance, or for L2 its square.

    Once that is known to exceed ``limit``, any value above the limit may be returned.
    """
    if power == 2:
        return gaps.squared(X, i, Z, j, limit)
    if power == 1:
        return gaps.absolute(X, i, Z, j, limit)
    if power == 0:
        return gaps.differing(X, i, Z, j, limit)
    largest = gaps.largest(X, i, Z, j, limit)
    if power == np.inf or largest == 0 or largest > limit:
        return largest
    # In units of the largest gap, no power overflows.
    powers = 0.0
    for k in range(X.shape[1]):
        powers += (abs(np.float64(X[i, k]) - np.float64(Z[j, k])) / largest) ** power
    return largest * powers ** (1 / power)


def tile_rows(rows: Array) -> int:
    """Return how many rows stay in the processor's cache while queries pass over them."""
    return max(1, _TILE_BYTES // (rows.shape[1] * rows.itemsize))


def all_pairs(X: Array, Z: Array, metric: Metric) -> Floats:
    """Return the (n, m) distances between finite rows of equal length."""
    left, right = metric.prepare(X, 0), metric.prepare(Z, 1)
    common = np.result_type(left, right)
    left, right = left.astype(common, copy=False), right.astype(common, copy=False)
    check_fits(8 * len(left) * len(right), "These distances", "Pass fewer rows at a time.")
    out = np.empty((len(left), len(right)))
    tile = tile_rows(right)
    run_blocks(lambda at: _all_pairs(left[at], right, metric.power, tile, out[at]), len(left), 64)
    return metric.finish(out)


@kernel
def _all_pairs(X: Array, Z: Array, power: float, tile: int, out: Floats) -> None:
    for start in range(0, len(Z), tile):
        for i in range(len(X)):
            for j in range(start, min(start + tile, len(Z))):
                out[i, j] = total(X, i, Z, j, power, np.inf)
