"""Training and scoring where an image may have any number of labels."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tellapart.classifiers.design import Design, Penalty
from tellapart.classifiers.full_batch import FullBatch
from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.losses import binary_cross_entropy
from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.core.progress import Progress
from tellapart.data.dataset import Dataset
from tellapart.data.names import natural_key, some
from tellapart.evaluation.each_label import EachLabel, Thresholds
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.held_out import Origin
from tellapart.evaluation.label_measures import LabelMeasures, measure_labels
from tellapart.evaluation.selection import blend_weights
from tellapart.model.evidence import Baseline
from tellapart.model.model import Member, Model
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Candidate
from tellapart.search.labelled import FOLDS
from tellapart.search.leaks import Seen, apart
from tellapart.search.ledger import Entry, Ledger, groups_of, images_of
from tellapart.search.method import Method
from tellapart.search.mixes import Mixes, centred_head
from tellapart.search.options import Options
from tellapart.search.scoring import flattering_from, new_entries, nothing_new, unflattering
from tellapart.search.training import say_what_was_found
from tellapart.search.workbench import Workbench

_WIDTH = 1024
_PENALTIES = (0.1, 0.02, 0.004, 0.0008)
_TOLERANCE, _MOST_STEPS = 1e-3, 200


class Tagged(NamedTuple):
    """Held-out images, with the model's scores for each label and their figures."""

    entries: list[Entry]
    scores: Floats
    measures: LabelMeasures

    @classmethod
    def of(cls, model: Model, origin: Origin, entries: list[Entry], scores: Floats) -> "Tagged":
        present = {label for entry in entries for label in entry.row.labels}
        names = model.names + sorted(present.difference(model.names), key=natural_key)
        assert model.decision.set_floors is not None
        measures = measure_labels(
            origin,
            model.calibration(scores),
            model.decision.set_floors,
            targets_of(entries, names),
            groups_of(entries),
            names,
        )
        return cls(entries, scores, measures)


@dataclass(frozen=True)
class LabelsRun:
    model: Model
    options: Options
    device: str
    candidates: list[Candidate]
    estimate: Tagged
    test: Tagged | None

    def deciding(self, model: Model) -> "LabelsRun":
        """Return the run with the figures of the same model under other thresholds."""

        def again(one: Tagged) -> Tagged:
            return Tagged.of(model, one.measures.origin, one.entries, one.scores)

        test = again(self.test) if self.test else None
        return replace(self, model=model, estimate=again(self.estimate), test=test)


def targets_of(entries: Sequence[Entry], names: Sequence[str]) -> Bools:
    numbers, targets = (
        {name: number for number, name in enumerate(names)},
        np.zeros((len(entries), len(names)), bool),
    )
    for row, entry in enumerate(entries):
        targets[row, [numbers[label] for label in entry.row.labels if label in numbers]] = True
    return targets


def train_labels(
    dataset: Dataset,
    options: Options,
    ledger: Ledger,
    *,
    started: float,
    order: Callable[[str], Any] = natural_key,
    names: Sequence[str] = (),
) -> LabelsRun:
    """Weigh the mixes of views by ridge, and fit logistic units to the average mix.

    ``names`` are labels to have a place in the model even if no training image has them.
    """
    options = replace(options, methods=tuple(one for one in options.methods if one != "ridge"))
    options.refuse("Several labels per image", "methods", "metric", "positive", "combine")
    if not isinstance(options.folds, int | None) or any(row.columns for row in dataset.rows):
        raise TellapartError("Several labels per image take no splitter, and no --by.")
    bench = Workbench(options, [Method.of("default")], ledger, started)
    with FeatureCache(ledger.progress) as cache:
        entries = ledger.admit(dataset, bench.bands, cache)
        say_what_was_found(entries, ledger)
        if dataset.split("val"):
            ledger.note("The validation split joins the training images.")
        training, testing, _ = apart(entries, ledger, find=options.find_groups)
        names = sorted({*names, *(one for e in training for one in e.row.labels)}, key=order)
        if len(names) < 2 or groups_of(training).max(initial=0) < 1:
            raise TellapartError(
                "Training takes two or more labels, on two or more independent images."
                + ledger.first_skip
            )
        bench.prepare(training)
        reader = bench.reader(training + testing, cache)
        sample, views = reader.sample(training), reader.extractor.views
        groups, targets = groups_of(sample.entries), targets_of(sample.entries, names)
        mixes, plan = Mixes(sample.features, views), FoldPlan.by_groups(0 * groups, groups)
        errors = np.square(
            mixes.fit(targets.astype(np.float32), plan, ledger.progress)[1] - targets
        )
        mixes.settle(blend_weights(errors.sum(axis=(1, 2), dtype=np.float64)))
        projection, familiar = (
            mixes.projection(_WIDTH),
            familiar_from(sample.features, views, groups),
        )
        training, reduced = reader.reduced(sample, projection)
        targets = targets_of(training, names)
        folds = _folds(targets, groups_of(training), options.folds or FOLDS, bench.rng)
        units, scores, candidates = _fitted(
            reduced[:].astype(np.float32), targets, folds, ledger.progress
        )
        shares = targets.mean(axis=0)
        calibration = EachLabel(1.0, np.zeros(len(names)), shares)
        decision = Thresholds.fit(calibration(scores), targets)
        assert decision.set_floors is not None
        head = centred_head(
            projection.matrix @ units.weights.T.astype(np.float32), projection.mean, units.bias
        )
        model = Model(
            tuple(names),
            (Member(reader.extractor, head),),
            calibration,
            decision,
            backbone=bench.weights.name if bench.weights else None,
            baseline=Baseline(shares, decision.set_floors),
            sketch=familiar.sketch,
            novelty=familiar.novelty,
            task="multi-label",
        )
        estimate = Tagged.of(model, "out-of-fold", training, scores)
        test = _tested(model, testing, flattering_from(estimate.measures.accuracy), cache, ledger)
    return LabelsRun(model, options, bench.device, candidates, estimate, test)


def score_labels(
    model: Model, dataset: Dataset, seen: Seen | None, ledger: Ledger, *, find: bool
) -> Tagged:
    """Score all of a data set that is new to the model."""
    with FeatureCache(ledger.progress) as cache:
        entries = new_entries(model, dataset, seen, cache, ledger, find=find)
        tested = _tested(model, entries, seen.flattering if seen else 1, cache, ledger)
    if tested is None:
        raise nothing_new() if entries else TellapartError("None of the images could be read.")
    return tested


def _tested(
    model: Model, entries: list[Entry], flattering: float, cache: FeatureCache, ledger: Ledger
) -> Tagged | None:
    readings = model.read(images_of(entries).named(), cache, flags=False)
    if not (pairs := list(ledger.keep_readable(entries, readings, "Scoring images"))):
        return None
    entries, scores = [entry for entry, _ in pairs], np.stack([one.scores for _, one in pairs])
    given = model.decision.sets(model.calibration(scores))
    right = np.all(given == targets_of(entries, model.names), axis=1)
    if not len(kept := unflattering(entries, right, flattering, ledger)):
        return None
    tested = Tagged.of(model, "test", [entries[row] for row in kept], scores[kept])
    if untrained := [one.name for one in tested.measures.labels if one.threshold is None]:
        ledger.note(f"Never trained on, so always missed: {some(untrained)}.")
    return tested


def _folds(targets: Bools, groups: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Deal the groups out by each image's rarest label."""
    rarity = np.where(targets, targets.sum(axis=0), np.inf)
    rarest = np.where(targets.any(axis=1), rarity.argmin(axis=1), targets.shape[1])
    return FoldPlan.by_groups(rarest, groups).dealt(rarest, count, rng).folds


def _fitted(
    features: Floats, targets: Bools, folds: Ints, progress: Progress
) -> tuple[LinearHead, Floats, list[Candidate]]:
    """Lower the penalty while the held-out loss falls. Return the head and held-out scores."""
    design = Design(features, None, standardize=False, only_l2=True, precise=False)
    solver = FullBatch(design, targets, targets.shape[1], "binary_cross_entropy", _MOST_STEPS)
    held = folds == np.unique(folds)[:, None]
    shares, thetas = ~held / (~held).sum(axis=1, keepdims=True), [solver.zeros()] * len(held)
    candidates: list[Candidate] = []
    least = np.inf
    for strength in progress.track(_PENALTIES, len(_PENALTIES), "Fitting the labels"):
        start, penalty = time.perf_counter(), Penalty(0, strength / (2 * len(targets)))
        thetas = [found.point for found in solver.solve(shares, penalty, thetas, _TOLERANCE)]
        scores = np.empty(targets.shape, np.float32)
        for rows, theta in zip(held, thetas, strict=True):
            scores[rows] = design.rows[rows] @ theta.T
        loss = float(binary_cross_entropy(scores.T, 1.0 * targets.T)[0].mean()) / targets.shape[1]
        right = float(((scores > 0) == targets).all(axis=1).mean())
        name = f"logistic units on the chosen mix, penalty {strength:g}"
        candidates.append(Candidate(name, right, time.perf_counter() - start, loss, 0.0))
        if loss > least:
            break
        least, best = loss, (len(candidates) - 1, penalty, thetas[0], scores)
    place, penalty, theta, scores = best
    candidates[place] = candidates[place]._replace(weight=1.0)
    everything = np.full((1, len(targets)), 1 / len(targets))
    return (
        design.head(solver.solve(everything, penalty, [theta], _TOLERANCE)[0].point),
        scores,
        candidates,
    )
