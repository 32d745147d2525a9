"""Hierarchical k-means."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state

from tellapart.clustering.base import rows_to_fit, rows_to_place
from tellapart.clustering.descent import CentreTree
from tellapart.clustering.lloyd import lloyd
from tellapart.clustering.seeding import plus_plus
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_number
from tellapart.core.threads import map_quick
from tellapart.numerics.axes import spread_sample

_SEEDED_FROM = 200
"""Rows for each child, among which its start is drawn."""


class HierarchicalKMeans(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Split the rows by k-means, then each cluster again, for up to branching^depth leaves.

    Placing a row takes branching·depth·beam distances, not one for each leaf. A node with fewer
    rows than ``branching``, or with equal ones, is a leaf.

    Parameters
    ----------
    branching : int, default=10
    depth : int, default=3
    beam : int, default=1
        Nodes kept open at each level of a descent. A greedy descent may miss the nearest leaf; more
        miss it less often. It can be changed after fitting.
    max_iter, tol, random_state
        Of each `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_leaves, n_features)
    labels_ : ndarray of shape (n_samples,)
    n_iter_ : int
        The most rounds that any split took.

    References
    ----------
    Nistér and Stewénius, "Scalable recognition with a vocabulary tree", CVPR 2006.

    Examples
    --------
    >>> tree = HierarchicalKMeans(2, 2).fit([[0], [1], [10], [11]])
    >>> tree.cluster_centers_[tree.predict([[9]])]
    array([[10.]])
    """

    def __init__(
        self,
        branching: int = 10,
        depth: int = 3,
        *,
        beam: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.branching = branching
        self.depth = depth
        self.beam = beam
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Grow the tree on the rows of X (n_samples, n_features)."""
        check_count("branching", self.branching, 2)
        for name in ("depth", "beam", "max_iter"):
            check_count(name, getattr(self, name))
        check_number("tol", self.tol)
        rows, random = rows_to_fit(self, X, self.branching), check_random_state(self.random_state)

        def split(node: tuple[Ints, int | None]) -> tuple[list[tuple[Floats, Ints]], int]:
            members, seed = node
            if len(members) < self.branching:
                return [], 0
            own = rows[members]
            if seed is None:  # The root is plain k-means.
                start = plus_plus(own, self.branching, random)
            else:
                some = spread_sample(own, _SEEDED_FROM * self.branching)
                start = plus_plus(
                    some, self.branching, np.random.RandomState(np.random.SFC64(seed))
                )
            found = lloyd(own, start, "l2", self.max_iter, self.tol)
            parts = [
                (found.centres[c], members[found.labels == c]) for c in np.unique(found.labels)
            ]
            return parts if len(parts) > 1 else [], found.rounds

        centres, child_counts, self.n_iter_ = [rows.mean(axis=0)], [], 0
        level: list[tuple[Ints, int | None]] = [(np.arange(len(rows)), None)]
        for _ in range(self.depth):
            # A lone node spreads its own work over the threads.
            results = list((map_quick if len(level) > 1 else map)(split, level))
            child_counts += [len(parts) for parts, _ in results]
            self.n_iter_ = max([self.n_iter_, *(rounds for _, rounds in results)])
            centres += [centre for parts, _ in results for centre, _ in parts]
            level = [(part, random.randint(2**31)) for parts, _ in results for _, part in parts]
            if not level:
                break
        self.tree_ = CentreTree(
            np.array(centres), np.array(child_counts + [0] * len(level)), self.beam
        )
        self.cluster_centers_, self.labels_ = (
            self.tree_.centres[self.tree_.leaves],
            self.tree_(rows),
        )
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """Return the leaf that each row descends to."""
        rows = rows_to_place(self, X)
        check_count("beam", self.beam)
        return replace(self.tree_, beam=self.beam)(rows)
