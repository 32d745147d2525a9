"""Trying each setting of a classical method's classifier on the run's folds."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from tellapart.classifiers.base import Classifier, Folds, Trial
from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.linear import LinearClassifier
from tellapart.core.arrays import Array, Bools, Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.evaluation.folds import FoldPlan
from tellapart.features.extractor import Extractor, Views
from tellapart.model.model import Member
from tellapart.numerics.moments import Moments
from tellapart.search.built import Built
from tellapart.search.entrant import Entrant
from tellapart.search.familiar import familiar_from
from tellapart.search.judge import Judge
from tellapart.search.labelled import FOLDS
from tellapart.search.method import Method
from tellapart.search.scales import feature_scales, view_scales
from tellapart.search.workbench import Workbench

_TRIALS_IN_RESERVE = 3
"""One more trial and the final fit take about this many times the last trial."""


def trials_of(
    method: Method, extractor: Extractor, features: Array, judge: Judge, bench: Workbench
) -> Iterator[Entrant]:
    _, classes, truth, plan, _ = judge.labelled
    estimator, grid = method.classifier(bench.options.seed)
    scale = _scale_for(estimator, features, extractor.views)
    if scale is not None:
        features = np.multiply(
            features, scale, out=features if features.dtype == scale.dtype else None
        )
    every = np.arange(len(truth))
    # With nothing to hold out, the first setting is taken, and none of its scores is used.
    folds = Folds(features, truth, np.arange(len(classes)), plan.splits() or [(every, every)])
    in_order = np.argsort(np.concatenate([rows for _, rows in folds.splits]))[: plan.judged.sum()]

    def member(trial: Trial, weight: float) -> Member:
        head = estimator.refitted(trial, features, truth).head_
        if not isinstance(head, LinearHead):
            return Member(extractor, head, weight, scale)
        weights = head.weights if scale is None else head.weights * scale
        return Member(
            extractor,
            LinearHead(weights.astype(np.float32), head.bias.astype(np.float32)),
            weight,
        )

    def build(trial: Trial, weight: float, scores: Floats) -> Built:
        calibration = judge(scores).calibration

        def retrial(rows: Ints, groups: Ints) -> Bools:
            own = FoldPlan.by_groups(truth[rows], groups).dealt(truth[rows], FOLDS, bench.rng)
            if not (splits := own.splits()):
                return np.empty(0, bool)
            part = features if len(rows) == len(features) else features[rows]
            settings = {name: [value] for name, value in trial.settings.items()}
            try:
                [again] = estimator.trials(
                    Folds(part, truth[rows], folds.classes, splits), settings
                )
            except TellapartError:  # The settings may need more rows than the part has.
                return np.empty(0, bool)
            held = np.concatenate([held for _, held in splits])
            return judge.decision(calibration(weight * again.scores)) == truth[rows][held]

        familiar = familiar_from(features, extractor.views, plan.groups, scale=scale)
        return Built((member(trial, weight),), familiar, retrial, 2 * longest)

    start, longest = time.perf_counter(), 0.0
    for trial in estimator.trials(folds, grid):
        seconds, name = time.perf_counter() - start, method.name(trial.settings)
        # Heads score on all sorts of scales, and calibration expects about that of indicators.
        weight = 1 / (float(np.ptp(trial.scores, axis=1).mean()) or 1)
        scores = (weight * trial.scores[in_order]).astype(np.float32)
        yield Entrant(name, method, seconds, plan, scores, partial(build, trial, weight, scores))
        start, longest = time.perf_counter(), max(longest, seconds)
        if not len(scores):
            return
        if start + _TRIALS_IN_RESERVE * longest > bench.deadline:
            bench.ledger.note(f"To keep to the budget, the search ended with {name}.")
            return


def _scale_for(estimator: Classifier, features: Array, views: Views) -> Floats | None:
    """Return the factors that the features need, and stop a linear head from scaling them again."""
    standardizes = isinstance(estimator, LinearClassifier) and estimator.standardize
    if not standardizes and len(views) == 1:
        return None
    if standardizes:
        estimator.set_params(standardize=False)
    scales = feature_scales if standardizes else view_scales
    return scales(Moments.of(features).variance, views).astype(np.float32)
