"""Each query's k best rows so far, as a heap with the worst on top.

Rows are ranked by distance and then by index, so the order of the search cannot change the result.
"""

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.numerics.compiled import inlined, kernel


def empty_shortlists(count: int, k: int) -> tuple[Floats, Ints]:
    return np.full((count, k), np.inf), np.full((count, k), np.iinfo(np.intp).max)


@inlined
def _is_worse(distance: float, index: int, other: float, other_index: int) -> bool:
    return distance > other or (distance == other and index > other_index)


@inlined
def _replace_top(
    distances: Floats, indices: Ints, query: int, size: int, distance: float, index: int
) -> None:
    heap, rows, slot = distances[query], indices[query], 0
    while 2 * slot + 1 < size:
        child = 2 * slot + 1
        if child + 1 < size and _is_worse(
            heap[child + 1], rows[child + 1], heap[child], rows[child]
        ):
            child += 1
        if not _is_worse(heap[child], rows[child], distance, index):
            break
        heap[slot], rows[slot], slot = heap[child], rows[child], child
    heap[slot], rows[slot] = distance, index


@inlined
def offer(distances: Floats, indices: Ints, query: int, distance: float, index: int) -> None:
    if _is_worse(distances[query, 0], indices[query, 0], distance, index):
        _replace_top(distances, indices, query, distances.shape[1], distance, index)


@kernel
def sort_shortlists(distances: Floats, indices: Ints) -> None:
    """Put each list in order, the nearest first."""
    for query in range(len(distances)):
        for size in range(distances.shape[1] - 1, 0, -1):
            distance, index = distances[query, size], indices[query, size]
            distances[query, size], indices[query, size] = distances[query, 0], indices[query, 0]
            _replace_top(distances, indices, query, size, distance, index)
