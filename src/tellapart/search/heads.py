"""Fitting every candidate head, and averaging them into one.

Each feature is centred and divided by its deviation, and each view is scaled to the same total
variance. None of that uses labels. A mix of views is then a weighted sum of their Gram matrices,
and an average of linear heads is again one linear head.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.ridge import PrimalRidge, fit_dual, shared_folds
from tellapart.core.arrays import Floats, Ints
from tellapart.core.progress import Progress
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.selection import blend_weights, chance_of_being_right, squared_errors
from tellapart.features.extractor import Views
from tellapart.search.catalogue import PENALTIES, mixes_for
from tellapart.search.scales import feature_scales


class Candidate(NamedTuple):
    """``score`` is held-out accuracy and ``loss`` its squared error; None with nothing held out."""

    name: str
    score: float | None
    seconds: float
    loss: float | None
    weight: float


@dataclass(frozen=True)
class Blend:
    """The average of the candidates, and what is known of it from held-out images.

    ``corrected`` is each held-out row's chance of being right without the optimism of selection.
    """

    candidates: list[Candidate]
    calibration: Calibration
    decision: Decision
    held_out: HeldOut
    corrected: Floats

    @property
    def weights(self) -> Floats:
        return np.array([candidate.weight for candidate in self.candidates])

    @property
    def optimism(self) -> float:
        """The number of held-out rows that are right only thanks to selection."""
        right = self.decision(self.calibration(self.held_out.scores)) == self.held_out.truth
        return max(0.0, float(right.sum() - self.corrected.sum()))


def class_shares(truth: Ints, class_count: int) -> Floats:
    return np.bincount(truth, minlength=class_count).clip(min=1) / len(truth)


def blend(
    seconds: dict[str, float], scores: Floats, truth: Ints, plan: FoldPlan, rng: np.random.Generator
) -> Blend:
    """Weigh the candidates named in ``seconds`` by their scores (candidates, n, classes)."""
    priors = class_shares(truth, scores.shape[2])
    decision = Decision.for_priors(priors)
    scores, truth, groups = scores[:, plan.judged], truth[plan.judged], plan.groups[plan.judged]
    losses = squared_errors(scores, truth) * decision.gains[truth]
    weights = blend_weights(losses.sum(axis=1))
    held_out = HeldOut(
        plan.origin, np.tensordot(weights.astype(np.float32), scores, 1), truth, groups
    )
    calibration = Calibration.fit(held_out, priors)

    def decide(scores: Floats) -> Ints:
        return decision.of_logits(calibration.logits(scores))

    def mean(values: Floats) -> float | None:
        return float(values.mean()) if len(values) else None

    candidates = [
        Candidate(name, mean(decide(own) == truth), spent, mean(loss), float(weight))
        for (name, spent), own, loss, weight in zip(
            seconds.items(), scores, losses, weights, strict=True
        )
    ]
    corrected = (
        chance_of_being_right(scores, losses, truth, groups, decide, rng)
        if len(truth)
        else np.empty(0)
    )
    return Blend(candidates, calibration, decision, held_out, corrected)


class Projection(NamedTuple):
    """A linear map of the views, (x − mean)·matrix, onto fewer features."""

    mean: Floats
    matrix: Floats

    def __call__(self, features: Floats) -> Floats:
        return ((features - self.mean) @ self.matrix).astype("<f2")


class MixSearch:
    """Fits every mix at every penalty in the dual form, which suits up to a few thousand images."""

    def __init__(
        self,
        features: Floats,
        views: Views,
        truth: Ints,
        class_count: int,
        plan: FoldPlan,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        self._views, self._mixes = views, mixes_for(views)
        self._standardise(features)
        grams = {name: self._rows[:, view] @ self._rows[:, view].T for name, view in views.items()}
        targets = np.eye(class_count, dtype=np.float32)[truth]
        self._class_shares = targets.mean(axis=0)
        folds = shared_folds(plan.folds)
        self._coefficients = np.empty(
            (len(self._mixes) * len(PENALTIES), *targets.shape), np.float32
        )
        scores = np.empty_like(self._coefficients)
        seconds: dict[str, float] = {}
        for name, mix in progress.track(self._mixes.items(), len(self._mixes), "Trying mixes"):
            gram = np.zeros((len(truth),) * 2, np.float32)
            for view, share in mix.items():
                gram += share * grams[view]
            for penalty in PENALTIES:
                start, index = time.perf_counter(), len(seconds)
                self._coefficients[index], scores[index] = fit_dual(gram, targets, penalty, folds)
                seconds[f"{name}, penalty {penalty:g}"] = time.perf_counter() - start
        self.blend = blend(seconds, scores, truth, plan, rng)

    def head(self) -> LinearHead:
        """Return the weighted average of the candidates."""
        weights = np.empty((len(self._scale), len(self._class_shares)), np.float32)
        for name, view in self._views.items():
            coefficients = np.tensordot(self._shares(name), self._coefficients, axes=1)
            weights[view] = self._rows[:, view].T @ coefficients
        return _head(weights * self._scale[:, None], self._mean, self._class_shares)

    def projection(self, width: int) -> Projection:
        """Return the leading principal components of the mixes' weighted average."""
        stretch = np.empty_like(self._scale)
        for name, view in self._views.items():
            stretch[view] = np.sqrt(self._shares(name).sum())
        rows = self._rows * stretch
        spectrum, basis = eigh(rows @ rows.T, driver="evd", overwrite_a=True, check_finite=False)
        kept = max(1, min(width, int((spectrum > 1e-6 * spectrum[-1]).sum())))
        matrix = rows.T @ (basis[:, -kept:] / np.sqrt(spectrum[-kept:].clip(min=1e-12)))
        matrix *= (stretch * self._scale)[:, None]
        return Projection(self._mean, matrix)

    def _shares(self, view: str) -> Floats:
        """Return each candidate's weight times the share of its mix that this view has."""
        shares = np.repeat([mix.get(view, 0) for mix in self._mixes.values()], len(PENALTIES))
        return (shares * self.blend.weights).astype(np.float32)

    def _standardise(self, features: Floats) -> None:
        self._rows = features.astype(np.float32)
        self._mean = self._rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._rows -= self._mean
        variance = np.einsum("nd,nd->d", self._rows, self._rows) / len(features)
        self._scale = feature_scales(variance, self._views)
        self._rows *= self._scale


def fit_reduced(
    reduced: Floats,
    projection: Projection,
    truth: Ints,
    plan: FoldPlan,
    rng: np.random.Generator,
) -> tuple[LinearHead, Blend]:
    """Fit every penalty to all images in the primal form; the head reads the full views."""
    start = time.perf_counter()
    counts = np.bincount(truth)
    ridge = PrimalRidge(reduced, truth, len(counts))
    folds = shared_folds(plan.folds) if plan.judged.any() else []
    scores = ridge.held_out(PENALTIES, folds)
    spent = (time.perf_counter() - start) / len(PENALTIES)
    seconds = {f"chosen mix on all images, penalty {penalty:g}": spent for penalty in PENALTIES}
    result = blend(seconds, scores, truth, plan, rng)
    weights = np.tensordot(result.weights, [ridge.weights(penalty) for penalty in PENALTIES], 1)
    at_mean = counts / len(truth) - ridge.mean @ weights
    return _head(projection.matrix @ weights.astype(np.float32), projection.mean, at_mean), result


def _head(weights: Floats, mean: Floats, scores_at_mean: Floats) -> LinearHead:
    bias = scores_at_mean - mean.astype(np.float64) @ weights
    return LinearHead(np.ascontiguousarray(weights.T, np.float32), bias.astype(np.float32))
