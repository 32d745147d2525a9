"""The rows as the linear solvers see them: centred, scaled, and with a column of ones."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from tellapart.classifiers.head import LinearHead
from tellapart.core.arrays import Array, Floats
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.core.threads import run_blocks
from tellapart.numerics.axes import leading_axes, spread_sample
from tellapart.numerics.moments import Moments, block_rows

_MOST_FOR_SPAN = 8000
_MOST_AXES = 512


class Penalty(NamedTuple):
    """l1·Σ|W| + l2·ΣW², with the bias left out."""

    l1: float
    l2: float

    def __call__(self, theta: Floats) -> float:
        weights = theta[:, :-1].astype(np.float64)
        return float(self.l1 * np.abs(weights).sum() + self.l2 * np.square(weights).sum())


class Scaling(NamedTuple):
    """z = (x − mean)·scale. The parameters θ (classes, features + 1) act on z and a final 1."""

    mean: Floats
    scale: Floats

    @classmethod
    def of(cls, moments: Moments, standardize: bool) -> "Scaling":
        if not np.isfinite(moments.variance).all():
            raise TellapartError("The features are too large to square. Scale them down.")
        varies = moments.variance > np.square(1e-12 * moments.mean)
        deviation = np.sqrt(np.where(varies, moments.variance, 1))
        return cls(moments.mean, varies / deviation if standardize else varies * 1.0)

    def __call__(self, X: Array, kind: type) -> Floats:
        rows: Floats = np.ones((len(X), X.shape[1] + 1), kind)
        working = np.result_type(X, kind)
        mean, scale = self.mean.astype(working), self.scale.astype(working)
        run_blocks(
            lambda at: np.multiply(X[at] - mean, scale, out=rows[at, :-1]), len(X), block_rows(X)
        )
        return rows

    def head(self, theta: Floats) -> LinearHead:
        weights = theta[:, :-1] * self.scale
        return LinearHead(weights, theta[:, -1] - weights @ self.mean)

    def theta(self, head: LinearHead) -> Floats:
        weights = head.weights / np.where(self.scale > 0, self.scale, 1)
        return np.column_stack([weights, head.bias + head.weights @ self.mean])


class Design:
    """The scaled rows, and what a solver needs to know of their shape.

    With an L2 penalty alone, the best weights lie in the span of the rows. Where features outnumber
    rows, the rows are therefore replaced by their coordinates in that span, which changes nothing.
    """

    def __init__(
        self, X: Array, weights: Floats | None, *, standardize: bool, only_l2: bool, precise: bool
    ) -> None:
        kind = np.float64 if precise else np.float32
        needed = X.nbytes + X.size * np.dtype(kind).itemsize
        check_fits(needed, "Fitting to all rows at once", "Use partial_fit, or fewer features.")
        self.moments = Moments.of(X, weights)
        self.scaling = Scaling.of(self.moments, standardize)
        self.variances = self.moments.variance * self.scaling.scale**2
        self.total_variance = float(self.variances.sum()) or 1.0
        if not precise and not 1e-20 < self.total_variance < 1e20:
            kind = np.float64
        self.rows, self._weights, self._only_l2 = self.scaling(X, kind), weights, only_l2
        self._span: tuple[Floats, Floats] | None = None
        if (
            only_l2
            and 2 * len(X) < X.shape[1]
            and len(X) <= _MOST_FOR_SPAN
            and self.variances.any()
        ):
            self._enter_span()

    def head(self, theta: Floats) -> LinearHead:
        if self._span is not None:
            factor, basis = self._span
            mixture = solve_triangular(factor, theta[:, :-1].T, lower=True, trans="T").T
            theta = np.column_stack([mixture.astype(basis.dtype) @ basis, theta[:, -1]])
        return self.scaling.head(theta)

    def precondition(self, gradient: Floats, bends: Floats, l2: float) -> Floats:
        """Divide by a rough Hessian: a class's mean bend times the covariance, plus the penalty."""
        bends, result = bends[:, None], np.empty_like(gradient)
        result[:, -1:] = gradient[:, -1:] / bends
        floor = 2 * l2 + 1e-6 * bends * self.total_variance / len(self.variances)
        if not self._only_l2:  # Turning the axes would undo the zeros of an L1 penalty.
            result[:, :-1] = gradient[:, :-1] / (bends * self.variances + floor)
            return result
        axes, variances, rest = self._spectrum
        of_rest = 1 / (bends * rest + floor)
        along = gradient[:, :-1] @ axes
        if rest:
            along *= 1 / (bends * variances + floor) - of_rest
            result[:, :-1] = along @ axes.T + gradient[:, :-1] * of_rest
        else:
            result[:, :-1] = (along / (bends * variances + floor)).astype(axes.dtype) @ axes.T
        return result

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, float]:
        """Return the leading axes with their variances, and a variance for all other directions."""
        features = self.rows.shape[1] - 1
        count = features if features <= 2 * _MOST_AXES and len(self.rows) > 8 * features else 0
        count = count or min(features, _MOST_AXES, max(32, len(self.rows) // 16))
        chosen = spread_sample(np.arange(len(self.rows)), max(2048, 8 * count))
        shares = np.ones(len(chosen)) if self._weights is None else self._weights[chosen]
        sample = self.rows[chosen, :-1]
        sample *= np.sqrt(shares / (shares.sum() or 1))[:, None]
        axes, variances = leading_axes(sample, count)
        if len(variances) == features:
            return axes, variances, 0.0
        least = 1e-4 * self.total_variance / features
        variances = variances.clip(min=least)
        return axes, variances, float(variances[-1]) if len(variances) else least

    def _enter_span(self) -> None:
        rows = self.rows[:, :-1]
        gram = (rows @ rows.T).astype(np.float64)
        noise = 100 * np.finfo(rows.dtype).eps * gram.diagonal().max()
        factor, pivots, rank, _ = dpstrf(gram, tol=noise, lower=True, overwrite_a=True)
        factor, pivots = np.tril(factor)[:, :rank], pivots - 1
        self._span = factor[:rank], rows[pivots[:rank]]
        self.rows = np.ones((len(rows), rank + 1), rows.dtype)
        self.rows[pivots, :-1] = factor
