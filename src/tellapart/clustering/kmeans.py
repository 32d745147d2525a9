"""k-means, spherical k-means and k-medians."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import check_array, check_random_state
from sklearn.utils.metaestimators import available_if

from tellapart.clustering.base import rows_to_fit, rows_to_place
from tellapart.clustering.lloyd import lloyd, transfer
from tellapart.clustering.seeding import plus_plus
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_choice, check_count, check_number
from tellapart.core.errors import TellapartError
from tellapart.numerics.codebook import Codebook
from tellapart.numerics.distances import Metric, all_pairs, unit_rows
from tellapart.numerics.neighbours import Neighbours


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Split rows into clusters, each around a centre.

    The result is that of Lloyd's algorithm; bounds only skip distances that cannot matter. A centre
    left with no rows moves to the row that is fitted worst. Some clusters stay empty only if there
    are fewer distinct rows than clusters.

    Parameters
    ----------
    n_clusters : int, default=8
    metric : {"l2", "cosine", "l1"}, default="l2"
        Centres are means, means scaled to unit length, or medians.
    init : "k-means++", "random" or array of shape (n_clusters, n_features), default="k-means++"
    n_init : int, default=1
        Starts to try; the one with the least ``inertia_`` is kept.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once the centres' squared moves sum to this share of the features' mean variance.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The sum of each row's distance to its centre, squared for "l2".
    n_iter_ : int

    Examples
    --------
    >>> KMeans(2, init=[[0], [1]]).fit([[0], [1], [10], [12]]).cluster_centers_
    array([[ 0.5],
           [11. ]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: str = "l2",
        init: str | ArrayLike = "k-means++",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of X (n_samples, n_features)."""
        self._check_settings()
        rows = self._placed(rows_to_fit(self, X, self.n_clusters))
        random = check_random_state(self.random_state)
        tries = (
            lloyd(rows, self._start(rows, random), self.metric, self.max_iter, self.tol)
            for _ in range(self.n_init if isinstance(self.init, str) else 1)
        )
        best = min(tries, key=lambda clusters: clusters.cost)
        self.cluster_centers_, self.labels_, self.n_iter_ = best.centres, best.labels, best.rounds
        self.inertia_, self._n_features_out = self._inertia(best.cost, rows), self.n_clusters
        self._counts = np.bincount(best.labels, minlength=self.n_clusters)
        return self

    @available_if(lambda self: self.metric != "l1")  # type: ignore[untyped-decorator]
    def partial_fit(self, X: ArrayLike, y: object = None) -> Self:
        """Move each centre to the mean of all rows that it has won so far (Sculley 2010).

        The first call is a `fit` to that part. Medians cannot be kept in this way.
        """
        if not hasattr(self, "cluster_centers_"):
            return self.fit(X)
        rows = self._placed(rows_to_place(self, X))
        costs, self.labels_ = self._nearest(rows)
        sums = self.cluster_centers_ * self._counts[:, None].astype(np.float64)
        every, self._counts = np.arange(len(rows)), self._counts.copy()
        transfer(rows, every, self.labels_, np.full(len(rows), -1), sums, self._counts)
        won, centres = np.unique(self.labels_), self.cluster_centers_.copy()
        centres[won] = self._placed(sums[won] / self._counts[won, None])
        self.cluster_centers_, self.inertia_ = centres, self._inertia(costs.sum(), rows)
        return self

    def predict(self, X: ArrayLike) -> Ints:
        """Return the index of each row's nearest centre."""
        return self._nearest(self._placed(rows_to_place(self, X)))[1]

    def transform(self, X: ArrayLike) -> Floats:
        """Return the distances (n_samples, n_clusters) to the centres."""
        rows = rows_to_place(self, X)
        return all_pairs(rows, self.cluster_centers_, Metric.named(self.metric)).astype(rows.dtype)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return minus the inertia of X."""
        rows = self._placed(rows_to_place(self, X))
        return -self._inertia(self._nearest(rows)[0].sum(), rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_settings(self) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            check_count(name, getattr(self, name))
        check_number("tol", self.tol)
        check_choice("metric", self.metric, ("l2", "cosine", "l1"))
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))

    def _placed(self, rows: Floats) -> Floats:
        return unit_rows(rows) if self.metric == "cosine" else rows

    def _inertia(self, cost: float, rows: Floats) -> float:
        if self.metric == "cosine":  # A zero row lies at a cosine distance of 1, not ½.
            return float(cost + (~rows.any(axis=1)).sum()) / 2
        return float(cost)

    def _start(self, rows: Floats, random: np.random.RandomState) -> Floats:
        if isinstance(self.init, str):
            if self.metric == "cosine" and (usable := rows.any(axis=1)).sum() >= self.n_clusters:
                rows = rows if usable.all() else rows[usable]
            if self.init == "random":
                return rows[random.choice(len(rows), self.n_clusters, replace=False)]
            return plus_plus(rows, self.n_clusters, random)
        start, shape = check_array(self.init, dtype=rows.dtype), (self.n_clusters, rows.shape[1])
        if start.shape != shape:
            raise TellapartError(f"init has the shape {start.shape}; it must be {shape}.")
        return self._placed(start)

    def _nearest(self, rows: Floats) -> tuple[Floats, Ints]:
        centres = self.cluster_centers_.astype(np.result_type(self.cluster_centers_, rows))
        if self.metric == "l1":
            costs, labels = Neighbours(centres, Metric(1)).search(rows, 1)
        else:
            costs, labels = Codebook(centres).nearest(rows)
        return costs[:, 0], labels[:, 0]
