"""Ridge heads on weighted mixes of views.

Each feature is centred and divided by its deviation, and each view is scaled to the same total
variance. None of that uses labels. A mix of views is then a weighted sum of their Gram matrices,
and an average of linear heads is again one linear head.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.ridge import fit_dual
from tellapart.core.arrays import Floats
from tellapart.core.progress import Progress
from tellapart.evaluation.folds import FoldPlan
from tellapart.features.extractor import Views
from tellapart.search.catalogue import PENALTIES, mixes_for
from tellapart.search.scales import feature_scales


class Projection(NamedTuple):
    """A linear map of the views, (x − mean)·matrix, onto fewer features."""

    mean: Floats
    matrix: Floats

    def __call__(self, features: Floats) -> Floats:
        return ((features - self.mean) @ self.matrix).astype("<f2")


class Mixes:
    """Works in the dual form, which suits up to a few thousand images.

    `fit` comes first, then `settle`, and then `head` or `projection`.
    """

    def __init__(self, features: Floats, views: Views) -> None:
        self._views, self._mixes = views, mixes_for(views)
        self._rows = features.astype(np.float32)
        self._mean = self._rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._rows -= self._mean
        variance = np.einsum("nd,nd->d", self._rows, self._rows) / len(features)
        self._scale = feature_scales(variance, views)
        self._rows *= self._scale

    def fit(
        self, targets: Floats, plan: FoldPlan, progress: Progress
    ) -> tuple[dict[str, float], Floats]:
        """Fit every mix at every penalty. Return each one's seconds, and their held-out scores."""
        self._grams = {
            name: self._rows[:, view] @ self._rows[:, view].T for name, view in self._views.items()
        }
        self._at_mean, (folds, owners) = targets.mean(axis=0), plan.left_out()
        self._coefficients = np.empty(
            (len(self._mixes) * len(PENALTIES), *targets.shape), np.float32
        )
        scores = np.empty_like(self._coefficients)
        seconds: dict[str, float] = {}
        for name, mix in progress.track(self._mixes.items(), len(self._mixes), "Trying mixes"):
            gram = self._gram(mix)
            for penalty in PENALTIES:
                start, index = time.perf_counter(), len(seconds)
                self._coefficients[index], scores[index] = fit_dual(
                    gram, targets, penalty, folds, owners
                )
                seconds[f"{name}, penalty {penalty:g}"] = time.perf_counter() - start
        return seconds, scores

    def settle(self, weights: Floats) -> Floats:
        """Take the candidates' weights, and return the Gram matrix of their average mix."""
        self._weights = weights
        gram = self._gram(self.average())
        self._grams.clear()
        return gram

    def head(self) -> LinearHead:
        """Return the weighted average of the candidates."""
        weights = np.empty((len(self._scale), len(self._at_mean)), np.float32)
        for name, view in self._views.items():
            coefficients = np.tensordot(self._shares(name), self._coefficients, axes=1)
            weights[view] = self._rows[:, view].T @ coefficients
        return centred_head(weights * self._scale[:, None], self._mean, self._at_mean)

    def projection(self, width: int, mix: Mapping[str, float] | None = None) -> Projection:
        """Return the leading principal components of a mix, by default the average one."""
        stretch, mix = np.empty_like(self._scale), mix or self.average()
        for name, view in self._views.items():
            stretch[view] = np.sqrt(mix.get(name, 0))
        rows = self._rows * stretch
        spectrum, basis = eigh(rows @ rows.T, driver="evd", overwrite_a=True, check_finite=False)
        kept = max(1, min(width, int((spectrum > 1e-6 * spectrum[-1]).sum())))
        matrix = rows.T @ (basis[:, -kept:] / np.sqrt(spectrum[-kept:].clip(min=1e-12)))
        matrix *= (stretch * self._scale)[:, None]
        return Projection(self._mean, matrix)

    def _gram(self, mix: Mapping[str, float]) -> Floats:
        gram = np.zeros((len(self._rows),) * 2, np.float32)
        for view, share in mix.items():
            gram += share * self._grams[view]
        return gram

    def average(self) -> dict[str, float]:
        return {view: float(self._shares(view).sum()) for view in self._views}

    def _shares(self, view: str) -> Floats:
        """Return each candidate's weight times the share of its mix that this view has."""
        shares = np.repeat([mix.get(view, 0) for mix in self._mixes.values()], len(PENALTIES))
        return (shares * self._weights).astype(np.float32)


def centred_head(weights: Floats, mean: Floats, scores_at_mean: Floats) -> LinearHead:
    bias = scores_at_mean - mean.astype(np.float64) @ weights
    return LinearHead(np.ascontiguousarray(weights.T, np.float32), bias.astype(np.float32))
