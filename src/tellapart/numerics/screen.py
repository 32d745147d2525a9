"""Exact Euclidean neighbours, with most rows ruled out by cheap lower bounds.

Write a centred row as its coordinates p on a few principal axes, and a remainder of length r. Then
‖x − z‖² ≥ ‖x‖² + ‖z‖² − 2(p_x·p_z + r_x·r_z), by Cauchy and Schwarz. Only a row whose bound beats a
query's k-th distance so far is measured in full. Rows are also sorted into tiles of close points,
and a query skips the tiles whose bounding box is too far away.

A probe picks the number of axes; for data with no leading axes, the bound uses every feature. The
bounds are float32 and are loosened by more than their rounding error, so they cost no exactness.
"""

from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.threads import run_blocks, serial_blas
from tellapart.numerics import gaps, lanes
from tellapart.numerics.axes import leading_axes, spread_sample
from tellapart.numerics.compiled import inlined, kernel
from tellapart.numerics.distances import extremes, tile_rows
from tellapart.numerics.panels import ROWS, meet, squared_norms, tile_order, to_panels
from tellapart.numerics.shortlist import empty_shortlists, offer, sort_shortlists

_WIDTH = 16
_AXIS_COUNTS = (15, 23, 31, 47, 63, 95, 127)
_BOX_SIDES = 8
_SAMPLE, _PROBES = 1024, 32
_QUERIES_AT_ONCE = 192


class _Tiles(NamedTuple):
    """Tile t holds the rows ``order[t * size:][:size]``, between ``low[t]`` and ``high[t]``."""

    order: Ints
    size: int
    panels: Floats
    low: Floats
    high: Floats


class Screen:
    """The bounds for ``rows``. Building them costs about as much as a hundred plain queries."""

    def __init__(self, rows: Array) -> None:
        sample = spread_sample(rows, _SAMPLE)
        working = np.result_type(rows, np.float32)
        self._centre = np.median(sample[:: 1 + len(sample) // 128], axis=0).astype(working)
        # Sketches have unit scale, so that float32 serves for data of any magnitude.
        least, most = extremes(rows)
        self._scale = working.type(1 / (most - least or 1))
        self._slack = 64 * float(np.finfo(np.float32).eps) * (rows.shape[1] + 16) ** 0.5
        with serial_blas():
            self._axes = _useful_axes(self._centred(sample), rows.itemsize)
        sketches, norms = self._sketch(rows)
        size = min(max(tile_rows(sketches) // _WIDTH, 2), 16) * _WIDTH
        order = tile_order(sketches[:, :-1], size)
        starts = np.arange(0, len(rows), size)
        low, high = self._boxes(sketches, norms)
        self._tiles = _Tiles(
            order,
            size,
            to_panels(sketches, norms, order),
            np.minimum.reduceat(low[order], starts),
            np.maximum.reduceat(high[order], starts),
        )

    def search(self, queries: Array, rows: Array, k: int) -> tuple[Floats, Ints] | None:
        """Return squared distances and indices, or None for queries beyond float32's reach."""
        with np.errstate(over="ignore", invalid="ignore"):
            sketches, norms = self._sketch(queries)
        if not norms.max() < 1e30:
            return None
        order = tile_order(sketches[:, :-1], _QUERIES_AT_ONCE)
        distances, indices = empty_shortlists(len(queries), k)
        squared_scale = float(self._scale) ** 2

        def block(part: slice) -> None:
            at = order[part]
            sketch = (sketches[at], norms[at], *self._boxes(sketches[at], norms[at]))
            found = empty_shortlists(len(at), k)
            _search(queries[at], *sketch, rows, *self._tiles, squared_scale, *found)
            sort_shortlists(*found)
            distances[at], indices[at] = found

        run_blocks(block, len(queries), _QUERIES_AT_ONCE)
        return distances, indices

    def _centred(self, rows: Array) -> Floats:
        centred = rows - self._centre
        centred *= self._scale
        return centred.astype(np.float32, copy=False)

    def _sketch(self, rows: Array) -> tuple[Floats, Floats]:
        """Return [p, r] of each row with r rounded up, and its squared norm rounded down."""
        width = rows.shape[1] if self._axes is None else self._axes.shape[1]
        sketches = np.zeros((len(rows), width + 1), np.float32)
        norms = np.empty(len(rows), np.float32)

        def block(at: slice) -> None:
            centred = self._centred(rows[at])
            whole = squared_norms(centred)
            if self._axes is None:
                sketches[at, :-1] = centred
            else:
                sketches[at, :-1] = coordinates = centred @ self._axes
                rest = (whole - squared_norms(coordinates)).clip(min=0)
                sketches[at, -1] = np.sqrt(rest + self._slack * whole)
            norms[at] = whole * (1 - self._slack) - 1e-30  # Less, too, than what underflowed.

        run_blocks(block, len(rows), max(256, 200_000 // rows.shape[1]))
        return sketches, norms

    def _boxes(self, sketches: Floats, norms: Floats) -> tuple[Floats, Floats]:
        """Return the corners of a box that surely holds each row's leading coordinates."""
        leading = sketches[:, :-1][:, :_BOX_SIDES]
        margin = self._slack * np.sqrt(np.abs(norms))[:, None]
        return leading - margin, leading + margin


def _useful_axes(sample: Floats, itemsize: int) -> Floats | None:
    """Return the axes that make a search cheapest, or None to use the features themselves."""
    features = sample.shape[1]
    counts = [count for count in _AXIS_COUNTS if 2 * count <= features]
    if not counts or not sample.any():
        return None
    # The axes must not see the rows on which they are judged.
    axes, _ = leading_axes(sample[np.arange(len(sample)) % 4 > 0], counts[-1])
    judged = sample[::4]
    probes, others = judged[:_PROBES], judged[_PROBES:]

    def distances(left: Floats, right: Floats) -> Floats:
        return squared_norms(left)[:, None] + squared_norms(right) - 2 * left @ right.T

    def sketch(rows: Floats, count: int) -> Floats:
        coordinates = rows @ axes[:, :count]
        rest = (squared_norms(rows) - squared_norms(coordinates)).clip(min=0)
        return np.column_stack([coordinates, np.sqrt(rest)])

    nearest = distances(probes, others).min(axis=1, keepdims=True)
    # In multiplications of a panel, roughly what fetching and measuring one whole row costs.
    full = 500 + (2 + itemsize) * features
    costs = {features: float(features)}
    for count in counts:
        passing = distances(sketch(probes, count), sketch(others, count)) < nearest
        costs[count] = count + full * passing.mean()
    best = min(costs, key=costs.__getitem__)
    return None if best == features else np.ascontiguousarray(axes[:, :best])


@inlined
def _gap(low: Floats, high: Floats, i: int, other_low: Floats, other_high: Floats, j: int) -> float:
    """Return the squared distance between two boxes."""
    result = np.float32(0)
    for side in range(low.shape[1]):
        apart = max(low[i, side] - other_high[j, side], other_low[j, side] - high[i, side])
        result += max(apart, np.float32(0)) ** 2
    return float(result)


@kernel
def _search(
    queries: Array,
    sketches: Floats,
    norms: Floats,
    low: Floats,
    high: Floats,
    rows: Array,
    order: Ints,
    size: int,
    panels: Floats,
    tile_low: Floats,
    tile_high: Floats,
    squared_scale: float,
    distances: Floats,
    indices: Ints,
) -> None:
    count, per_tile = len(queries), size // _WIDTH
    # Near tiles come first, so that the k-th distances shrink early.
    hull_low, hull_high = low[:1].copy(), high[:1].copy()
    middle = np.zeros_like(hull_low)
    for query in range(count):
        for side in range(low.shape[1]):
            hull_low[0, side] = min(hull_low[0, side], low[query, side])
            hull_high[0, side] = max(hull_high[0, side], high[query, side])
            middle[0, side] += low[query, side] / count
    nearness = np.empty(len(tile_low))
    for tile in range(len(tile_low)):
        nearness[tile] = _gap(middle, middle, 0, tile_low, tile_high, tile)
    reach = np.full(count, np.inf)
    farthest, active = np.inf, np.empty(count, np.intp)
    for tile in np.argsort(nearness):
        if _gap(hull_low, hull_high, 0, tile_low, tile_high, tile) > farthest:
            continue
        stop = 0
        for query in range(count):
            active[stop] = query
            stop += _gap(low, high, query, tile_low, tile_high, tile) <= reach[query]
        for start in range(0, stop, ROWS):
            for panel in range(tile * per_tile, min((tile + 1) * per_tile, len(panels))):
                bounds = meet(sketches, active, start, stop, panels, panel)
                for slot in range(min(ROWS, stop - start)):
                    query = active[start + slot]
                    passing = lanes.at_most(bounds[slot], reach[query] - norms[query])
                    while passing:
                        position = panel * _WIDTH + lanes.lowest_bit(passing)
                        passing &= passing - 1
                        if position < len(order):
                            row = order[position]
                            distance = gaps.squared(queries, query, rows, row, distances[query, 0])
                            offer(distances, indices, query, distance, row)
                            reach[query] = distances[query, 0] * squared_scale * (1 + 1e-5)
        farthest = reach.max()
