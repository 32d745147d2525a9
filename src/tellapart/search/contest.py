"""Trying named methods on the same folds, and keeping the best.

Each candidate's held-out scores are calibrated and turned into labels as its model would do it. The
one with the fewest mistakes wins, weighted as the decision weighs classes, or the one that ranks
best where the metric is about that. The Brier score breaks ties.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tellapart.classifiers.base import Classifier, Folds, Trial
from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.kernel_svm import KernelSVM, check_row_count
from tellapart.classifiers.linear import LinearClassifier
from tellapart.core.arrays import Array, Bools, Floats, Ints
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.held_out import HeldOut, class_shares
from tellapart.evaluation.selection import chance_when_picking, squared_errors
from tellapart.features.extractor import Extractor, Views
from tellapart.model.model import Member
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.moments import Moments
from tellapart.search.budget import OutOfTimeError, too_small
from tellapart.search.built import Built
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Blend, Candidate
from tellapart.search.labelled import FOLDS, Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.method import Method
from tellapart.search.method_views import learn, look_at, planned, read_features, shortfall
from tellapart.search.scales import feature_scales, view_scales
from tellapart.search.workbench import Workbench

if TYPE_CHECKING:
    from tellapart.search.network_fit import NetworkFit

_TIE_BREAK = 1e-6
_ROWS_TO_CALIBRATE = 2000
_SECONDS_TO_LEARN = 10
_FINAL_FIT = 0.1
_TRIALS_IN_RESERVE = 3
"""One more trial and the final fit take about this many times the last trial."""


class Winner(NamedTuple):
    """A named method, with the name that would train it again with the settings that won."""

    method: Method
    name: str
    network: "NetworkFit | None"


class _Entrant(NamedTuple):
    """``scores`` are those of the judged rows. ``right`` is given where they would flatter."""

    name: str
    method: Method | None
    seconds: float
    scores: Floats
    build: Callable[[], Built]
    right: Floats | None = None
    network: "NetworkFit | None" = None
    optimism: float = 0.0


class Contest:
    """One run's comparison. Only the leader's scores and features are kept in memory."""

    def __init__(self, bench: Workbench, cache: FeatureCache, label: Labeller) -> None:
        self._bench, self._cache, self._label = bench, cache, label
        self._labelled: Labelled | None = None

    def __call__(
        self, methods: Sequence[Method], training: list[Entry], testing: list[Entry]
    ) -> tuple[Labelled, Built, Blend, Winner | None]:
        """Return the images, the winner, what is known of it, and its name unless it is ridge."""
        candidates, rights, values, losses, least, checkpoints = [], [], [], [], np.inf, 0
        for entrant in self._entrants(methods, training, testing):
            probabilities, right = self._judge(entrant.scores)[1:]
            right = right if entrant.right is None else entrant.right
            truth, metric = self._held_out(entrant.scores).truth, self._images.metric
            brier = squared_errors(probabilities[None], truth)[0]
            loss = (1 - right + _TIE_BREAK * brier) * self._decision.gains[truth]
            if metric.ranks and len(truth):
                value, ranked = metric.row_scores(probabilities, truth)
                values.append(value)
                loss = ranked * metric.row_weights(truth) * len(truth) + _TIE_BREAK * brier
            score, mean_brier = (float(x.mean()) if len(x) else None for x in (right, brier))
            candidates.append(Candidate(entrant.name, score, entrant.seconds, mean_brier, 0.0))
            rights.append(right.astype(np.float32))
            losses.append(loss)
            checkpoints += max(0, len(entrant.network.history.scores) - 1) if entrant.network else 0
            if loss.sum() < least:
                winner, place, least = entrant, len(candidates) - 1, loss.sum()
        candidates[place] = candidates[place]._replace(weight=1.0)
        held_out, optimism = self._held_out(winner.scores), winner.optimism

        def fair(rows: list[Floats]) -> Floats:
            return chance_when_picking(
                np.array(rows), np.array(losses), held_out.groups, self._bench.rng
            )

        corrected = fair(rights) if len(truth) else np.empty(0)
        if values:
            optimism += max(0.0, float((values[place] - fair(values)) @ metric.row_weights(truth)))
        calibration = self._judge(winner.scores)[0]
        blend = Blend(
            candidates, calibration, self._decision, held_out, corrected, optimism, checkpoints
        )
        return (
            self._images,
            winner.build(),
            blend,
            Winner(winner.method, winner.name, winner.network) if winner.method else None,
        )

    @property
    def _images(self) -> Labelled:
        assert self._labelled is not None
        return self._labelled

    @property
    def _priors(self) -> Floats:
        return class_shares(self._images.truth, len(self._images.classes))

    @property
    def _decision(self) -> Decision:
        return Decision(self._images.metric.gains(self._priors))

    def _held_out(self, scores: Floats) -> HeldOut:
        plan = self._images.plan
        return HeldOut(
            plan.origin, scores, self._images.truth[plan.judged], plan.groups[plan.judged]
        )

    def _judge(self, scores: Floats) -> tuple[Calibration, Floats, Floats]:
        """Return the calibration, and each judged row's probabilities and whether it is right."""
        whole = self._held_out(scores)
        rows = spread_sample(np.arange(len(whole.truth)), _ROWS_TO_CALIBRATE)
        calibration = Calibration.fit(whole.part(rows), self._priors)
        probabilities = calibration(whole.scores)
        right = (self._decision(probabilities) == whole.truth) * 1.0
        return calibration, probabilities, right

    def _entrants(
        self, methods: Sequence[Method], training: list[Entry], testing: list[Entry]
    ) -> Iterator[_Entrant]:
        bench = self._bench
        classical = [method for method in methods if method.features]
        began, plans = time.perf_counter(), []
        if classical:
            look = look_at(bench, training)
        for method in classical:
            with self._unless_optional(method):
                if isinstance(method.classifier(0)[0], KernelSVM):
                    check_row_count(len(training))
                plans.append((method, planned(method, look, bench, len(training))))
        if any(
            method.is_whole for method in methods
        ):  # First: it puts the images in its own order.
            start = time.perf_counter()
            self._labelled, built, blend = bench.fit_default(
                training, testing, self._cache, self._label
            )
            spent = time.perf_counter() - start
            yield _Entrant(
                "ridge",
                None,
                spent,
                blend.held_out.scores,
                lambda: built,
                blend.corrected,
                None,
                blend.optimism,
            )
        for method, extractor in plans:
            with self._unless_optional(method):
                if (features := self._read(method, extractor, training, testing)) is not None:
                    yield from self._trials(method, extractor, features)
        # Networks take all the time they are given, so they come last. If one of the others wins,
        # its final fit and its test images need a share of what it took.
        networks = [method for method in methods if method.is_network]
        reserve = (time.perf_counter() - began) * (_FINAL_FIT + len(testing) / len(training))
        for turn, method in enumerate(networks):
            yield from self._network(method, training, testing, reserve, len(networks) - turn)

    def _network(
        self,
        method: Method,
        training: list[Entry],
        testing: list[Entry],
        reserve: float,
        sharers: int,
    ) -> Iterator[_Entrant]:
        from tellapart.search.network_fit import NetworkFit

        bench, start, is_first = self._bench, time.perf_counter(), self._labelled is None
        fit = NetworkFit(bench, method)
        try:
            self._keep(fit.read(self._labelled.entries if self._labelled else training))
            now = time.perf_counter()
            name = fit.train(
                self._images, now + (bench.deadline - reserve - now) / sharers, len(testing)
            )
        except OutOfTimeError as error:
            self._give_up(
                method, sharers * error.short + _SECONDS_TO_LEARN, len(training + testing), is_first
            )
            return
        scores, right = fit.held_out(lambda scores: self._judge(scores)[2])
        yield _Entrant(name, method, time.perf_counter() - start, scores, fit.built, right, fit)

    def _give_up(self, method: Method, short: float, count: int, is_first: bool) -> None:
        if is_first:
            raise too_small(self._bench.options.budget or 0, short, count) from None
        self._bench.ledger.note(f"To keep to the budget, {method.name({})} was not tried.")

    def _keep(self, readable: list[Entry]) -> None:
        if self._labelled is None:
            self._labelled = self._label(readable)
        elif len(readable) < len(self._labelled.entries):
            raise TellapartError("Some images changed or went away during the run. Train again.")

    @contextmanager
    def _unless_optional(self, method: Method) -> Iterator[None]:
        try:
            yield
        except TellapartError as error:
            if not method.is_optional:
                raise
            self._bench.ledger.note(f"{method.name({})} was not tried. {error}")

    def _read(
        self, method: Method, extractor: Extractor, training: list[Entry], testing: list[Entry]
    ) -> Array | None:
        """Return the features of the training images, or None if there is no time for them."""
        bench, entries = self._bench, self._labelled.entries if self._labelled else training
        learning = _SECONDS_TO_LEARN * sum(step.learns for step in extractor.steps)
        short = max(0.0, time.perf_counter() + learning - bench.deadline)
        if not short:
            bench.ledger.progress.note(f"Trying {method.name({})}.")
            learn(extractor, bench, entries)
            short = shortfall(extractor, bench, entries + testing, self._cache)
        if short:
            self._give_up(method, short + 1, len(entries + testing), self._labelled is None)
            return None
        readable, features = read_features(extractor, bench, entries, self._cache)
        self._keep(readable)
        return features

    def _trials(self, method: Method, extractor: Extractor, features: Array) -> Iterator[_Entrant]:
        bench, (_, classes, truth, plan, _) = self._bench, self._images
        estimator, grid = method.classifier(bench.options.seed)
        scale = _scale_for(estimator, features, extractor.views)
        if scale is not None:
            features = np.multiply(
                features, scale, out=features if features.dtype == scale.dtype else None
            )
        every = np.arange(len(truth))
        # With nothing to hold out, the first setting is taken, and none of its scores is used.
        folds = Folds(features, truth, np.arange(len(classes)), plan.splits() or [(every, every)])
        in_order = np.argsort(np.concatenate([rows for _, rows in folds.splits]))[
            : plan.judged.sum()
        ]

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
            calibration = self._judge(scores)[0]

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
                return self._decision(calibration(weight * again.scores)) == truth[rows][held]

            familiar = familiar_from(features, extractor.views, plan.groups, scale=scale)
            return Built(member(trial, weight), familiar, retrial, 2 * longest)

        start, longest = time.perf_counter(), 0.0
        for trial in estimator.trials(folds, grid):
            seconds, name = time.perf_counter() - start, method.name(trial.settings)
            # Heads score on all sorts of scales, and calibration expects about that of indicators.
            weight = 1 / (float(np.ptp(trial.scores, axis=1).mean()) or 1)
            scores = (weight * trial.scores[in_order]).astype(np.float32)
            yield _Entrant(name, method, seconds, scores, partial(build, trial, weight, scores))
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
