"""Exact search for the nearest rows."""

from collections.abc import Iterator

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.settings import thread_count
from tellapart.core.threads import run_blocks
from tellapart.numerics.compiled import kernel
from tellapart.numerics.distances import Metric, tile_rows, total
from tellapart.numerics.screen import Screen
from tellapart.numerics.shortlist import empty_shortlists, offer, sort_shortlists

_QUERIES_TO_REPAY_A_SCREEN = 128
_ROWS_TO_REPAY_A_SCREEN = 256
_VALUES_AT_ONCE = 16_000_000


class Neighbours:
    """Finds the nearest of ``rows``, which must be finite. In a tie the earlier row wins."""

    def __init__(self, rows: Array, metric: Metric) -> None:
        self.metric = metric
        self._rows = metric.prepare(rows, 1)
        self._widened = self._rows
        self._screen: Screen | None = None
        self._asked = 0

    def search(self, queries: Array, k: int) -> tuple[Floats, Ints]:
        """Return the distances and indices (queries, k), the nearest first."""
        distances, indices = zip(*self.search_in_parts(queries, k), strict=True)
        return np.concatenate(distances), np.concatenate(indices)

    def search_in_parts(self, queries: Array, k: int) -> Iterator[tuple[Floats, Ints]]:
        """Yield the results for one run of queries after another, in bounded memory."""
        if not 1 <= k <= len(self._rows) or queries.shape[1] != self._features:
            raise ValueError(f"Cannot find {k} neighbours of queries of shape {queries.shape}.")
        self._asked += len(queries)
        if (
            self._screen is None
            and self.metric.power == 2
            and self._asked >= _QUERIES_TO_REPAY_A_SCREEN
            and len(self._rows) >= _ROWS_TO_REPAY_A_SCREEN
        ):
            self._screen = Screen(self._rows)
        step = max(1024, _VALUES_AT_ONCE // (queries.shape[1] + 8 * k))
        for start in range(0, len(queries), step):
            part, rows = self._in_one_type(self.metric.prepare(queries[start : start + step], 0))
            found = self._screen.search(part, rows, k) if self._screen else None
            distances, indices = found or _scan(part, rows, self.metric.power, k)
            yield self.metric.finish(distances), indices

    @property
    def _features(self) -> int:
        return self._rows.shape[1] - 2 * self.metric.is_cosine

    def _in_one_type(self, queries: Array) -> tuple[Array, Array]:
        common = np.result_type(queries, self._rows)
        rows = self._rows if common == self._rows.dtype else self._widened
        if rows.dtype != common:
            rows = self._widened = self._rows.astype(common)
        return queries.astype(common, copy=False), rows


def _scan(queries: Array, rows: Array, power: float, k: int) -> tuple[Floats, Ints]:
    distances, indices = empty_shortlists(len(queries), k)

    def block(at: slice) -> None:
        _offer_all(queries[at], rows, power, tile_rows(rows), distances[at], indices[at])
        sort_shortlists(distances[at], indices[at])

    shared_out = min(-(-len(queries) // thread_count()), 64)
    run_blocks(block, len(queries), max(shared_out, 2_000_000 // rows.size))
    return distances, indices


@kernel
def _offer_all(
    queries: Array, rows: Array, power: float, tile: int, distances: Floats, indices: Ints
) -> None:
    for start in range(0, len(rows), tile):
        for query in range(len(queries)):
            for row in range(start, min(start + tile, len(rows))):
                distance = total(queries, query, rows, row, power, distances[query, 0])
                offer(distances, indices, query, distance, row)
