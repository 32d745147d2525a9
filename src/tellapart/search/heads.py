"""Weighing candidate heads by their held-out scores, and averaging them into one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.primal_ridge import PrimalRidge
from tellapart.classifiers.ridge import fit_dual
from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.progress import Progress
from tellapart.core.row_file import Table
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import FoldPlan, members_of
from tellapart.evaluation.growth import Retrial
from tellapart.evaluation.held_out import HeldOut, class_shares
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.selection import (
    blend_weights,
    chance_of_being_right,
    optimism_of,
    squared_errors,
)
from tellapart.features.extractor import Views
from tellapart.search.catalogue import PENALTIES
from tellapart.search.labelled import Labelled
from tellapart.search.mixes import Mixes, Projection, centred_head

ON_ALL_IMAGES = "chosen mix on all images"
_SMOOTHING = 0.1
"""The part of the squared error in the loss of a metric that ranks, which alone is rough."""


class Candidate(NamedTuple):
    """``score`` is held-out accuracy, and ``loss`` weighs it; None with nothing held out.

    A search adds how many ``images`` that rests on, the speed of prediction, and a ``remark`` on
    why a candidate has no score.
    """

    name: str
    score: float | None
    seconds: float
    loss: float | None
    weight: float
    images: int | None = None
    images_per_second: float | None = None
    remark: str | None = None


@dataclass(frozen=True)
class Blend:
    """The average of the candidates, and what is known of it from held-out images.

    ``corrected`` is each held-out row's chance of being right without the optimism of selection.
    ``optimism`` is that of a metric that ranks. ``tries`` counts the checkpoints and mixes
    that the candidates chose among.
    """

    candidates: list[Candidate]
    calibration: Calibration
    decision: Decision
    held_out: HeldOut
    corrected: Floats
    optimism: float = 0.0
    tries: int = 0

    @property
    def weights(self) -> Floats:
        return np.array([candidate.weight for candidate in self.candidates])

    @property
    def right(self) -> Bools:
        return self.decision(self.calibration(self.held_out.scores)) == self.held_out.truth

    @property
    def lucky(self) -> float:
        """The number of held-out rows that are right only thanks to selection."""
        return max(0.0, float(self.right.sum() - self.corrected.sum()))

    def after(self, lucky: float, optimism: float) -> "Blend":
        """Also take off what an earlier choice on the same rows has gained them."""
        discount = max(0.0, 1 - lucky / max(self.corrected.sum(), 1))
        return replace(self, corrected=self.corrected * discount, optimism=self.optimism + optimism)


def blend(
    seconds: dict[str, float],
    scores: Floats,
    truth: Ints,
    plan: FoldPlan,
    metric: Metric,
    rng: np.random.Generator,
) -> Blend:
    """Weigh the candidates named in ``seconds`` by their scores (candidates, judged, classes)."""
    priors = class_shares(truth, scores.shape[2])
    decision = Decision(metric.gains(priors))
    truth, groups = truth[plan.judged], plan.groups[plan.judged]

    def blended(losses: Floats) -> tuple[Floats, HeldOut, Calibration]:
        weights = blend_weights(losses.sum(axis=1))
        average = np.tensordot(weights.astype(np.float32), scores, 1)
        held_out = HeldOut(plan.origin, average, truth, groups)
        return weights, held_out, Calibration.fit(held_out, priors)

    losses, optimism = squared_errors(scores, truth) * decision.gains[truth], 0.0
    weights, held_out, calibration = blended(losses)
    if metric.ranks and len(truth):
        parts = [metric.row_scores(calibration(own), truth) for own in scores]
        (values, ranked), shares = np.moveaxis(np.array(parts), 1, 0), metric.row_weights(truth)
        losses = ranked * shares * len(truth) + _SMOOTHING * losses
        weights, held_out, calibration = blended(losses)
        optimism = optimism_of(values, losses, groups, shares, rng)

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
    return Blend(candidates, calibration, decision, held_out, corrected, optimism)


class MixSearch(Mixes):
    """The mixes for one label per image, weighed by their held-out scores."""

    def __init__(
        self,
        features: Floats,
        views: Views,
        labelled: Labelled,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        _, classes, truth, plan, metric = labelled
        targets = np.eye(len(classes), dtype=np.float32)[truth]
        super().__init__(features, views)
        seconds, scores = self.fit(targets, plan, progress)
        scores = scores[:, plan.judged]
        self.blend = blend(seconds, scores, truth, plan, metric, rng)
        gram = self.settle(self.blend.weights)

        def refit(rows: Ints, penalty: float, folds: list[Ints]) -> Floats:
            return fit_dual(gram[np.ix_(rows, rows)], targets[rows], penalty, folds).held_out

        self.retrial = _retrial(self.blend, truth, refit)


def fit_reduced(
    reduced: Table,
    projection: Projection,
    labelled: Labelled,
    rng: np.random.Generator,
) -> tuple[LinearHead, Blend, Retrial]:
    """Fit every penalty to all images in the primal form; the head reads the full views."""
    start, (_, _, truth, plan, metric) = time.perf_counter(), labelled
    counts = np.bincount(truth)
    ridge = PrimalRidge(reduced, truth, len(counts))
    scores = ridge.held_out(PENALTIES, *plan.left_out(), np.flatnonzero(plan.judged))
    spent = (time.perf_counter() - start) / len(PENALTIES)
    seconds = {f"{ON_ALL_IMAGES}, penalty {penalty:g}": spent for penalty in PENALTIES}
    result = blend(seconds, scores, truth, plan, metric, rng)
    weights = np.tensordot(result.weights, [ridge.weights(penalty) for penalty in PENALTIES], 1)
    at_mean = counts / len(truth) - ridge.mean @ weights

    def refit(rows: Ints, penalty: float, folds: list[Ints]) -> Floats:
        if len(rows) <= 2 * reduced.shape[1]:
            part, targets = reduced[rows].astype(np.float32), np.eye(len(counts), dtype=np.float32)
            return fit_dual(part @ part.T, targets[truth[rows]], penalty, folds).held_out
        is_all = len(rows) == len(truth)
        own = ridge if is_all else PrimalRidge(reduced[rows], truth[rows], len(counts))
        return own.held_out((penalty,), folds)[0]

    head = centred_head(projection.matrix @ weights.astype(np.float32), projection.mean, at_mean)
    return head, result, _retrial(result, truth, refit)


def _retrial(
    result: Blend, truth: Ints, fit: Callable[[Ints, float, list[Ints]], Floats]
) -> Retrial:
    """Return the retrial of one ridge head, at the candidates' mean penalty.

    ``fit`` gives the held-out scores of some rows, from those, the penalty and the folds.
    """
    shares = result.weights.reshape(-1, len(PENALTIES)).sum(axis=0)
    penalty = float(np.exp(shares @ np.log(PENALTIES)))

    def retrial(rows: Ints, groups: Ints) -> Bools:
        judged = FoldPlan.by_groups(truth[rows], groups).judged
        scores = fit(rows, penalty, members_of(groups) if judged.any() else [])[judged]
        return result.decision.of_logits(result.calibration.logits(scores)) == truth[rows][judged]

    return retrial
