"""The nearest among a modest number of centres, for very many rows."""

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.threads import run_blocks
from tellapart.numerics import gaps, lanes
from tellapart.numerics.compiled import kernel
from tellapart.numerics.moments import block_rows
from tellapart.numerics.panels import ROWS, meet, squared_norms, to_panels, useful_origin
from tellapart.numerics.shortlist import empty_shortlists, offer, sort_shortlists


class Codebook:
    """Ranks the centres by ‖c‖² − 2x·c in their own precision, so near-ties may go either way."""

    def __init__(self, centres: Floats) -> None:
        self._origin = useful_origin(centres)
        self._is_moved = bool(self._origin.any())
        self._centres = np.ascontiguousarray(centres - self._origin)
        self._panels = to_panels(self._centres, squared_norms(self._centres))

    def nearest(self, X: Array, k: int = 1) -> tuple[Floats, Ints]:
        """Return the squared distances and the indices (n, k) of the nearest, in order."""
        if not 1 <= k <= len(self._centres):
            raise ValueError(f"There are not {k} centres.")
        distances, indices = empty_shortlists(len(X), k)

        def block(at: slice) -> None:
            rows = self._placed(X[at])
            if k == 1:
                nearest_one(rows, self._panels, indices[at].reshape(-1))
            else:
                _nearest_few(rows, self._panels, len(self._centres), distances[at], indices[at])
            _measure(rows, self._centres, indices[at], distances[at])

        run_blocks(block, len(X), min(block_rows(X), 8192))
        return distances, indices

    def labels(self, X: Array) -> Ints:
        """Return the nearest centre's index alone, on this thread."""
        labels = np.empty(len(X), np.intp)
        nearest_one(self._placed(X), self._panels, labels)
        return labels

    def _placed(self, X: Array) -> Floats:
        if X.shape[1:] != self._origin.shape:
            raise ValueError(f"Rows of shape {X.shape} do not fit the centres.")
        return np.ascontiguousarray(X - self._origin if self._is_moved else X, self._origin.dtype)


@kernel
def nearest_one(X: Floats, panels: Floats, out: Ints) -> None:
    width, every, least = panels.shape[2], np.arange(len(X)), np.empty(ROWS, X.dtype)
    for start in range(0, len(X), ROWS):
        for panel in range(len(panels)):
            met = meet(X, every, start, len(X), panels, panel)
            for slot in range(ROWS):
                value = lanes.smallest(met[slot])
                if panel == 0 or value < least[slot]:
                    lane = lanes.lowest_bit(lanes.at_most(met[slot], value)) & (width - 1)
                    least[slot], out[min(start + slot, len(X) - 1)] = value, panel * width + lane


@kernel
def _nearest_few(X: Floats, panels: Floats, count: int, distances: Floats, indices: Ints) -> None:
    width, k, every = panels.shape[2], distances.shape[1], np.arange(len(X))
    values = np.empty((ROWS, len(panels), width), X.dtype)
    least = np.empty((ROWS, len(panels)), X.dtype)
    for start in range(0, len(X), ROWS):
        for panel in range(len(panels)):
            met = meet(X, every, start, len(X), panels, panel)
            for slot in range(ROWS):
                lanes.store(values[slot], panel * width, met[slot])
                least[slot, panel] = lanes.smallest(met[slot])
        for row in range(start, min(start + ROWS, len(X))):
            # Only the k panels with the least minima can hold the k nearest.
            own = least[row - start]
            for _ in range(min(k, len(panels))):
                panel = own.argmin()
                own[panel] = np.inf
                for lane in range(min(width, count - panel * width)):
                    value = values[row - start, panel, lane]
                    if value <= distances[row, 0]:
                        offer(distances, indices, row, value, panel * width + lane)
    sort_shortlists(distances, indices)


@kernel
def _measure(X: Floats, centres: Floats, indices: Ints, distances: Floats) -> None:
    for row in range(len(X)):
        for rank in range(indices.shape[1]):
            # A row so large that its products overflow has found nothing.
            index = indices[row, rank] = min(indices[row, rank], len(centres) - 1)
            distances[row, rank] = gaps.squared(X, row, centres, index, np.inf)
