"""A fitted tree of centres, and finding a row's leaf in it."""

from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_floats, check_indices
from tellapart.core.threads import run_blocks
from tellapart.numerics import gaps
from tellapart.numerics.compiled import kernel
from tellapart.numerics.shortlist import offer


@dataclass(frozen=True, eq=False)
class CentreTree:
    """Nodes in breadth-first order, the root first; node i has ``child_counts[i]`` children.

    A descent keeps the ``beam`` nearest nodes open at each level.
    """

    centres: Floats
    child_counts: Ints
    beam: int

    @property
    def leaves(self) -> Ints:
        return np.flatnonzero(self.child_counts == 0)

    def __call__(self, X: Floats) -> Ints:
        """Return each row's position among the `leaves`."""
        if X.shape[1:] != self.centres.shape[1:]:
            raise ValueError(f"Rows of shape {X.shape} do not fit the tree.")
        kind, nodes = np.result_type(X, self.centres), np.empty(len(X), np.intp)
        X, centres = np.ascontiguousarray(X, kind), np.ascontiguousarray(self.centres, kind)
        ends, beam = 1 + np.cumsum(self.child_counts), min(self.beam, len(centres))
        run_blocks(lambda at: _descend(X[at], centres, ends, beam, nodes[at]), len(X), 4096)
        return (np.cumsum(self.child_counts == 0) - 1)[nodes]

    def check(self, features: int) -> None:
        count = len(self.centres)
        check_floats("centres", self.centres, count, features)
        check_indices("child_counts", self.child_counts, count, count)
        check_count("beam", self.beam)
        reached = 1 + np.cumsum(self.child_counts)
        if reached[-1] != count or (reached[:-1] <= np.arange(1, count)).any():
            raise ValueError("the nodes do not form a tree")


@kernel
def _descend(X: Floats, centres: Floats, ends: Ints, beam: int, out: Ints) -> None:
    distances, nodes = np.empty((2, beam)), np.empty((2, beam), np.intp)
    for row in range(len(X)):
        now, is_open = 0, True
        distances[0], nodes[0] = np.inf, len(centres)
        offer(distances, nodes, 0, 0.0, 0)
        while is_open:
            after, is_open = 1 - now, False
            for slot in range(beam):
                distances[after, slot], nodes[after, slot] = np.inf, len(centres)
            for slot in range(beam):
                node = nodes[now, slot]
                if node < len(centres):
                    first = ends[node - 1] if node else 1
                    if first == ends[node]:
                        offer(distances, nodes, after, distances[now, slot], node)
                    for child in range(first, ends[node]):
                        distance = gaps.squared(X, row, centres, child, distances[after, 0])
                        offer(distances, nodes, after, distance, child)
                        is_open = True
            now = after
        best = 0
        for slot in range(beam):
            if (distances[now, slot], nodes[now, slot]) < (distances[now, best], nodes[now, best]):
                best = slot
        out[row] = nodes[now, best]
