"""The head of k nearest neighbours."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_count, check_floats, check_indices
from tellapart.numerics.distances import Metric
from tellapart.numerics.neighbours import Neighbours

WEIGHTS = ("uniform", "distance")
_TIE_BREAK = 1e-6


def vote(distances: Floats, labels: Ints, class_count: int, weights: str) -> Floats:
    """Return each class's share of the votes of neighbours (n, k), listed nearest first."""
    votes = np.ones(labels.shape)
    if weights == "distance":
        # In units of the nearest, 1/distance cannot overflow, and exact matches take all.
        np.divide(distances[:, :1], distances, out=votes, where=distances > 0)
    rows = np.arange(len(labels))
    cells = (rows[:, None] * class_count + labels).ravel()
    shares: Array = np.bincount(cells, votes.ravel(), len(labels) * class_count).reshape(
        -1, class_count
    )
    shares /= votes.sum(axis=1, keepdims=True)
    leads = shares == shares.max(axis=1, keepdims=True)
    tied = rows[leads.sum(axis=1) > 1]
    # The winner of a tie shows in the shares, so that their largest is always the prediction.
    first = np.take_along_axis(leads[tied], labels[tied], axis=1).argmax(axis=1)
    shares[tied] *= 1 - _TIE_BREAK
    shares[tied, labels[tied, first]] += _TIE_BREAK
    return shares


@dataclass(frozen=True, eq=False)
class VotingHead:
    """Scores are the classes' shares among the nearest of ``rows``."""

    rows: Array
    labels: Ints
    class_count: int
    n_neighbors: int
    metric: str
    p: float
    weights: str

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.rows, Metric.named(self.metric, self.p))

    def __call__(self, vectors: Array) -> Floats:
        return np.concatenate(
            [
                vote(distances, self.labels[indices], self.class_count, self.weights)
                for distances, indices in self.neighbours.search_in_parts(vectors, self.n_neighbors)
            ]
        )

    def check(self, classes: int, features: int) -> None:
        if self.rows.dtype != np.uint8 or self.rows.shape[1:] != (features,):
            check_floats("rows", self.rows, len(self.rows), features)
        check_indices("labels", self.labels, classes, len(self.rows))
        check_count("class_count", self.class_count, classes, classes)
        check_count("n_neighbors", self.n_neighbors, 1, len(self.rows))
        check_choice("weights", self.weights, WEIGHTS)
        Metric.named(self.metric, self.p)
