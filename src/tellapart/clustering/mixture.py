"""EM for mixtures of Gaussians."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state

from tellapart.clustering.base import rows_to_fit, rows_to_place
from tellapart.clustering.components import Components, Statistics
from tellapart.clustering.kmeans import KMeans
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_choice, check_count, check_number, check_positive
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import map_blocks

Result = TypeVar("Result")

_START_ROUNDS = 20


class GaussianMixture(DensityMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a weighted sum of normal densities by expectation-maximisation, from a k-means start.

    Parameters
    ----------
    n_components : int, default=1
    covariance : {"full", "diagonal"}, default="full"
    reg_covar : float, default=1e-6
        Added to every variance, so that no component collapses onto a point.
    init : array of shape (n_components, n_features), optional
        Where the k-means of the start begins; by default k-means++.
    n_init : int, default=1
        Starts to try; the most likely result is kept.
    max_iter : int, default=100
    tol : float, default=1e-3
        Stop once the mean log-likelihood changes by less.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_ : ndarray of shape (n_components, n_features[, n_features])
    log_likelihoods_ : list of float
        The mean log-likelihood before each step.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> mixture = GaussianMixture(2, init=[[0], [9]]).fit([[0], [2], [100], [104]])
    >>> mixture.means_.ravel(), mixture.covariances_.ravel().round(3)
    (array([  1., 102.]), array([1., 4.]))
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance: str = "full",
        reg_covar: float = 1e-6,
        init: ArrayLike | None = None,
        n_init: int = 1,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.covariance = covariance
        self.reg_covar = reg_covar
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Fit to the rows of X (n_samples, n_features)."""
        for name in ("n_components", "n_init", "max_iter"):
            check_count(name, getattr(self, name))
        check_choice("covariance", self.covariance, ("full", "diagonal"))
        check_positive("reg_covar", self.reg_covar)
        check_number("tol", self.tol)
        rows, random = (
            rows_to_fit(self, X, self.n_components),
            check_random_state(self.random_state),
        )
        if self.covariance == "full":
            needed = 64 * self.n_components * rows.shape[1] ** 2
            check_fits(needed, "These covariances", "Use diagonal ones, or fewer features.")
        try:
            tries = [self._run(rows, random) for _ in range(self.n_init)]
        except np.linalg.LinAlgError:
            raise TellapartError(
                f"A covariance is singular even with reg_covar={self.reg_covar:g}. Raise that, "
                "scale the features down, or use fewer components."
            ) from None
        self.components_, self.log_likelihoods_ = max(tries, key=lambda run: run[1][-1])
        self.weights_, self.means_ = self.components_.weights, self.components_.means
        self.covariances_, self.n_iter_ = self.components_.covariances, len(self.log_likelihoods_)
        self.converged_ = self._has_converged(self.log_likelihoods_)
        return self

    def fit_predict(self, X: ArrayLike, y: object = None) -> Ints:
        return self.fit(X).predict(X)

    def predict(self, X: ArrayLike) -> Ints:
        """Return each row's most probable component."""
        return self._expected(X, lambda shares, _: shares.argmax(axis=0))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the responsibilities, of shape (n_samples, n_components)."""
        return self._expected(X, lambda shares, _: shares.T)

    def score_samples(self, X: ArrayLike) -> Floats:
        """Return the log of the mixture's density at each row."""
        return self._expected(X, lambda _, log_density: log_density)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the mean log-likelihood."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def _expected(self, X: ArrayLike, part: Callable[[Floats, Floats], np.ndarray]) -> np.ndarray:
        rows = rows_to_place(self, X)
        fitted = self.components_
        return np.concatenate(
            list(_blocks(fitted, lambda at: part(*fitted.expect(rows[at])[:2]), rows))
        )

    def _has_converged(self, history: list[float]) -> bool:
        return len(history) > 1 and abs(history[-1] - history[-2]) < self.tol

    def _run(self, X: Floats, random: np.random.RandomState) -> tuple[Components, list[float]]:
        count, features = self.n_components, X.shape[1]
        init = "k-means++" if self.init is None else self.init
        start = KMeans(count, init=init, max_iter=_START_ROUNDS, random_state=random).fit(X)
        unit = np.eye(features) if self.covariance == "full" else np.ones(features)
        # Terms of (x − μ)²/σ² are summed apart, which float32 bears only while σ² has a high floor.
        is_mild = (
            self.covariance == "diagonal" and X[:4096].var(axis=0).max() < 1e4 * self.reg_covar
        )
        means = start.cluster_centers_.astype(X.dtype if is_mild else np.float64)
        components = Components(np.full(count, 1 / count), means, np.stack([unit] * count))
        components, _ = self._step(components, X, start.labels_)
        history: list[float] = []
        while len(history) < self.max_iter and not self._has_converged(history):
            components, log_likelihood = self._step(components, X, None)
            history.append(log_likelihood)
        return components, history

    def _step(self, old: Components, X: Floats, labels: Ints | None) -> tuple[Components, float]:
        def block(at: slice) -> tuple[np.ndarray, ...]:
            shares, log_density, powers = old.expect(X[at])
            if labels is not None:
                shares = (labels[at] == np.arange(len(shares))[:, None]).astype(shares.dtype)
            return log_density.sum(dtype=np.float64), *old.gather(shares, powers)

        total, *sums = reduce(lambda a, b: tuple(map(np.add, a, b)), _blocks(old, block, X))
        return old.maximise(Statistics(*sums), self.reg_covar), float(total) / len(X)


def _blocks(fitted: Components, function: Callable[[slice], Result], X: Floats) -> Iterator[Result]:
    count, features = fitted.means.shape
    if fitted.covariances.ndim == 2:
        return map_blocks(function, len(X), max(256, 200_000 // (count + 2 * features)))
    return map_blocks(function, len(X), max(1024, 2_000_000 // (count * (features + 4))))
