"""Each row's nearest centre, round after round, skipping what cannot have changed.

This is Yinyang k-means (Ding et al., ICML 2015). Close centres form groups. A row keeps an upper
bound on the distance to its own centre and a lower bound for each group's others; when the centres
move, the bounds loosen by as much. A group is looked at only if its bound falls below the upper
one.
"""

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.threads import map_blocks
from tellapart.numerics import gaps, lanes
from tellapart.numerics.axes import leading_axes
from tellapart.numerics.codebook import nearest_one
from tellapart.numerics.compiled import kernel
from tellapart.numerics.distances import tile_rows
from tellapart.numerics.panels import ROWS, meet, panel_width, squared_norms, tile_order, to_panels

_CHEAPER_THAN_BOUNDS = 4096
_WORK_AT_ONCE = 100_000_000


class Assignment:
    """Call it with each round's centres. X must be C-contiguous, and is best centred."""

    def __init__(self, X: Floats, centres: Floats) -> None:
        width = panel_width(X)
        # The bounds take no more memory than the rows themselves, or 32 values a row.
        self._panels_per_group = -(-len(centres) // (width * max(32, X.shape[1])))
        self._group_size = width * self._panels_per_group
        self._order: Ints = np.arange(len(centres))
        if len(centres) > self._group_size:
            centred = centres - centres.mean(axis=0)
            axes, _ = leading_axes(centred, 16)
            self._order = tile_order(centred @ axes if axes.size else centred, self._group_size)
        self._X, self._norms, self._centres = X, np.empty(len(X), X.dtype), centres[self._order]
        self._is_first = True
        self._positions = np.zeros(len(X), np.intp)
        self._upper = np.full(len(X), np.inf, X.dtype)
        self._lower = np.zeros((len(X), -(-len(centres) // self._group_size)), X.dtype)

    def __call__(self, centres: Floats) -> tuple[Ints, Ints]:
        """Return the rows whose centre has changed, the first time all, and their new centres."""
        is_first, self._is_first = self._is_first, False
        X, ordered = self._X, centres[self._order]
        moves = np.sqrt(squared_norms(ordered - self._centres))
        group_moves = np.maximum.reduceat(moves, np.arange(0, len(moves), self._group_size))
        self._centres, panels = ordered, to_panels(ordered, squared_norms(ordered))
        is_cheap = panels.nbytes <= _CHEAPER_THAN_BOUNDS
        shared = ordered, panels, self._panels_per_group, moves, group_moves

        def block(at: slice) -> tuple[Ints, Ints]:
            tile = min(max(tile_rows(X), 64), 1024)
            state = self._positions[at], self._upper[at], self._lower[at]
            before = state[0].copy()
            if is_cheap:
                nearest_one(X[at], panels, state[0])
            else:
                if is_first:
                    self._norms[at] = squared_norms(X[at])
                _reassign(X[at], self._norms[at], *state, *shared, tile)
            changed = np.flatnonzero((before != state[0]) | is_first)
            return at.start + changed, self._order[state[0][changed]]

        work = (X.shape[1] + 32) * (len(centres) + 32)
        parts = map_blocks(block, len(X), max(256, _WORK_AT_ONCE // work))
        rows, labels = map(np.concatenate, zip(*parts, strict=True))
        return rows, labels


@kernel
def _reassign(
    X: Floats,
    norms: Floats,
    own: Ints,
    upper: Floats,
    lower: Floats,
    centres: Floats,
    panels: Floats,
    per_group: int,
    moves: Floats,
    group_moves: Floats,
    tile: int,
) -> None:
    groups, width = lower.shape[1], panels.shape[2]
    waiting, counts = np.empty((groups, tile + 1), np.intp), np.empty(groups, np.intp)
    best, best_distance = np.empty(tile, np.intp), np.empty(tile, X.dtype)
    for first in range(0, len(X), tile):
        last = min(first + tile, len(X))
        counts[:] = 0
        for row in range(first, last):
            upper[row] += moves[own[row]]
            best[row - first], bounds, doubts = -1, lower[row], 0
            for group in range(groups):
                bounds[group] -= group_moves[group]
                doubts += bounds[group] < upper[row]
            if doubts:
                upper[row] = np.sqrt(gaps.squared(X, row, centres, own[row], np.inf))
                best_distance[row - first] = upper[row]
                for group in range(groups):
                    waiting[group, counts[group]] = row
                    counts[group] += bounds[group] < upper[row]
        for group in range(groups):
            rows, count = waiting[group], counts[group]
            for panel in range(group * per_group, min((group + 1) * per_group, len(panels))):
                for start in range(0, count, ROWS):
                    met = meet(X, rows, start, count, panels, panel)
                    for slot in range(min(ROWS, count - start)):
                        row = rows[start + slot]
                        values = lanes.without(met[slot], np.int32(own[row] - panel * width))
                        least = lanes.smallest(values)
                        distance = np.sqrt(abs(least + norms[row]))
                        if panel == group * per_group or distance < lower[row, group]:
                            lower[row, group] = distance
                        if distance < best_distance[row - first]:
                            lane = lanes.lowest_bit(lanes.at_most(values, least))
                            best[row - first] = panel * width + lane
                            best_distance[row - first] = distance
        for row in range(first, last):
            rival = best[row - first]
            if 0 <= rival < len(centres):
                # Measured from the differences, so that rounding cannot swing a row to and fro.
                distance = np.sqrt(gaps.squared(X, row, centres, rival, np.inf))
                if distance < upper[row]:
                    group = own[row] // (per_group * width)
                    lower[row, group] = min(lower[row, group], upper[row])
                    own[row], upper[row] = rival, distance
