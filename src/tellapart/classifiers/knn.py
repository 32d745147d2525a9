"""Exact k nearest neighbours."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from tellapart.classifiers.base import Classifier, Folds, Grid, Trial
from tellapart.classifiers.voting import WEIGHTS, VotingHead, vote
from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_count
from tellapart.core.errors import TellapartError
from tellapart.numerics.distances import Metric, MetricName, compact
from tellapart.numerics.neighbours import Neighbours

_USUAL_K = (1, 3, 5, 10, 20, 50)


class KNNClassifier(Classifier):
    """Give each row the commonest label among its k nearest training rows.

    The search is exact. At equal distance the earlier training row is the nearer. Among classes
    with equal votes, the one with the nearest neighbour wins, and `predict_proba` shows it by a
    lead of one millionth.

    Parameters
    ----------
    n_neighbors : int, default=5
        k; 1 is the nearest-neighbour rule.
    metric : {"l0", "l1", "l2", "lp", "linf", "cosine"}, default="l2"
    p : float, default=2
        The power of "lp".
    weights : {"uniform", "distance"}, default="uniform"
        With "distance" a vote counts 1/distance, and exact matches outvote all others.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> knn = KNNClassifier(n_neighbors=3, metric="l1").fit([[0], [1], [2], [9]], list("aabb"))
    >>> knn.predict([[1.9]])[0], knn.kneighbors([[1.9]], return_distance=False)
    (np.str_('a'), array([[2, 1, 0]]))
    """

    default_grid: ClassVar[Grid] = {
        "metric": ("l1", "l2", "cosine"),
        "n_neighbors": None,
        "weights": WEIGHTS,
    }
    _shared = ("n_neighbors", "weights")
    head_: VotingHead

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: MetricName = "l2",
        p: float = 2.0,
        weights: str = "uniform",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.p = p
        self.weights = weights

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the votes."""
        return self._scores(X)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Ints] | Ints:
        """Return the distances and the indices of each row's neighbours, the nearest first.

        Without X, these are the neighbours of each training row among the others.
        """
        check_is_fitted(self, "head_")
        k, rows = self.n_neighbors if n_neighbors is None else n_neighbors, self.head_.rows
        _check_enough(k, len(rows) - (X is None))
        if X is None:
            distances, indices = self.head_.neighbours.search(rows, k + 1)
            others = indices != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False  # Earlier copies crowded the row itself out.
            distances, indices = distances[others].reshape(-1, k), indices[others].reshape(-1, k)
        else:
            distances, indices = self.head_.neighbours.search(self._rows(X), k)
        return (distances, indices) if return_distance else indices

    def check_settings(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("weights", self.weights, WEIGHTS)
        Metric.named(self.metric, self.p)

    def _fit(self, X: Array, truth: Ints) -> None:
        _check_enough(self.n_neighbors, len(X))
        settings = self.n_neighbors, self.metric, self.p, self.weights
        self.head_ = VotingHead(compact(X), truth, len(self.classes_), *settings)

    def _path(
        self, folds: Folds, n_neighbors: Sequence[int] | None, weights: Sequence[str]
    ) -> Iterator[Trial]:
        fewest = min(len(training) for training, _ in folds.splits)
        ks = [k for k in _USUAL_K if k <= fewest] if n_neighbors is None else n_neighbors
        _check_enough(max(ks), fewest, " in a fold")
        X, metric, parts = compact(folds.X), Metric.named(self.metric, self.p), []
        for training, held_out in folds.splits:
            distances, indices = Neighbours(X[training], metric).search(X[held_out], max(ks))
            parts.append((distances, folds.truth[training][indices]))
        distances, labels = map(np.concatenate, zip(*parts, strict=True))
        for k in ks:
            for rule in weights[:1] if k == 1 else weights:
                scores = vote(distances[:, :k], labels[:, :k], folds.class_count, rule)
                yield Trial({"n_neighbors": k, "weights": rule}, scores)


def _check_enough(k: int, count: int, where: str = "") -> None:
    check_count("n_neighbors", k)
    if k > count:
        raise TellapartError(
            f"n_neighbors is {k}, but there are only {count} samples{where} to choose from."
        )
