"""Gaussian Bayes classifiers: linear and quadratic discriminants, and naive Bayes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tellapart.classifiers.base import Classifier, Folds, Grid, Trial
from tellapart.classifiers.gaussians import GaussianHead, log_densities
from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_number
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import parallel_map, serial_blas
from tellapart.numerics.moments import Moments

COVARIANCES = ("shared", "separate", "diagonal")


class GaussianBayes(Classifier):
    """Model each class by a normal density, and predict the class with the highest posterior.

    Covariances are divided by n, not n − 1. No variance falls below a billionth of the mean one (a
    millionth for float32), so a constant feature stays finite. A class with no spread, such as one
    of a single sample, takes the mean variance of all classes.

    Parameters
    ----------
    covariance : {"shared", "separate", "diagonal"}, default="shared"
        One for all classes (linear boundaries), one for each (quadratic), or one variance for each
        class and feature (naive Bayes).
    shrinkage : float, default=0.1
        ρ in (1 − ρ)Σ + ρ(tr Σ/d)I, from 0 to 1.
    priors : array-like of shape (n_classes,), optional
        By default each class's share of the training rows.

    Attributes
    ----------
    classes_, priors_ : ndarray of shape (n_classes,)
    means_ : ndarray of shape (n_classes, n_features)

    Examples
    --------
    >>> bayes = GaussianBayes().fit([[0.0], [2.0], [4.0], [6.0]], [0, 0, 1, 1])
    >>> bayes.predict_proba([[3.0]]), np.exp(bayes.log_density([[1.0]])).round(4)
    (array([[0.5, 0.5]]), array([[3.989e-01, 1.000e-04]]))
    """

    default_grid: ClassVar[Grid] = {
        "covariance": COVARIANCES,
        "shrinkage": (0.001, 0.01, 0.1, 0.3, 0.6, 0.9, 0.99),
    }
    _shared = ("shrinkage",)
    head_: GaussianHead

    def __init__(
        self, covariance: str = "shared", *, shrinkage: float = 0.1, priors: ArrayLike | None = None
    ) -> None:
        self.covariance = covariance
        self.shrinkage = shrinkage
        self.priors = priors

    def log_density(self, X: ArrayLike) -> Floats:
        """Return the class-conditional ln p(x | class), of shape (n_samples, n_classes)."""
        rows = self._rows(X)
        return log_densities([self.head_], rows)[0]

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """Return the log-posteriors, ln P(class | x)."""
        log_density = self.log_density(X)
        return self.head_.log_posteriors(log_density)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the posteriors, P(class | x)."""
        return np.exp(self.predict_log_proba(X))

    def check_settings(self) -> None:
        check_choice("covariance", self.covariance, COVARIANCES)
        check_number("shrinkage", self.shrinkage, 0, 1)

    def _fit(self, X: Array, truth: Ints) -> None:
        self.head_ = _shrunk(self._estimate(X, truth, len(self.classes_)), self.shrinkage)
        self.priors_, self.means_ = self.head_.priors, self.head_.means

    def _path(self, folds: Folds, shrinkage: Sequence[float]) -> Iterator[Trial]:
        parts = []
        for training, held_out in folds.splits:
            plain = self._estimate(folds.X[training], folds.truth[training], folds.class_count)
            densities = log_densities([_shrunk(plain, rho) for rho in shrinkage], folds.X[held_out])
            parts.append([plain.scores_of(density) for density in densities])
        for rho, scores in zip(shrinkage, zip(*parts, strict=True), strict=True):
            yield Trial({"shrinkage": rho}, np.concatenate(scores))

    def _estimate(self, X: Array, truth: Ints, class_count: int) -> GaussianHead:
        """Return the densities without shrinkage, whose variances may be zero."""
        counts, features = np.bincount(truth, minlength=class_count), X.shape[1]
        priors, kind = self._priors(counts), np.result_type(X, np.float32)
        members = np.split(np.argsort(truth, kind="stable"), counts.cumsum()[:-1])
        # A class that a fold lacks has a prior of zero, so any density will do for it.
        members = [rows if len(rows) else np.zeros(1, np.intp) for rows in members]
        moments = list(parallel_map(lambda rows: Moments.of(X[rows]), members))
        means = np.array([own.mean for own in moments], kind)
        if self.covariance == "diagonal":
            variances = np.array([own.variance for own in moments])
            return GaussianHead(priors, means, None, variances, np.zeros(class_count))
        sets = members if self.covariance == "separate" else [np.arange(len(X))]
        rank = min(features, max(map(len, sets)))
        needed = kind.itemsize * (len(sets) * rank * features + X.size) + 32 * rank**2
        check_fits(needed, "These covariances", "Use fewer features, or diagonal covariances.")
        axes, variances = np.zeros((len(sets), rank, features), kind), np.zeros((len(sets), rank))

        def decompose(index: int) -> None:
            gaps = X[sets[index]].astype(kind, copy=False)
            gaps -= means[truth[sets[index]]]
            own_axes, squares = _principal(gaps)
            axes[index, : len(squares)] = own_axes
            variances[index, : len(squares)] = squares / len(gaps)

        if len(sets) == 1:
            decompose(0)
        else:
            with serial_blas():
                list(parallel_map(decompose, range(len(sets))))
        return GaussianHead(priors, means, axes, variances, np.zeros(len(sets)))

    def _priors(self, counts: Ints) -> Floats:
        if self.priors is None:
            return counts / counts.sum()
        priors = np.asarray(self.priors, np.float64)
        if priors.shape != counts.shape or not (priors.min() >= 0 and np.isclose(priors.sum(), 1)):
            raise TellapartError(
                f"priors must be {len(counts)} shares that sum to 1, not {self.priors!r}."
            )
        return priors * (counts > 0)


def _principal(gaps: Floats) -> tuple[Floats, Floats]:
    """Return the principal axes as rows, and the sum of squares along each."""
    is_tall = len(gaps) >= gaps.shape[1]
    products = gaps.T @ gaps if is_tall else gaps @ gaps.T
    squares, vectors = np.linalg.eigh(products.astype(np.float64))
    if is_tall:
        return vectors.T, squares.clip(min=0)
    kept = squares > 100 * np.finfo(gaps.dtype).eps * squares[-1]
    return (vectors[:, kept] / np.sqrt(squares[kept])).T.astype(gaps.dtype) @ gaps, squares[kept]


def _shrunk(plain: GaussianHead, shrinkage: float) -> GaussianHead:
    typical = plain.variances.sum(axis=1) / plain.means.shape[1]
    overall = float(typical @ plain.priors if len(typical) > 1 else typical[0]) or 1.0
    floor = overall * (1e-6 if plain.means.dtype == np.float32 else 1e-9)
    rest = np.where(typical > 0, shrinkage * typical, overall)
    variances = (1 - shrinkage) * plain.variances + rest[:, None]
    return replace(plain, variances=variances.clip(min=floor), rest=rest.clip(min=floor))
