"""One training run, from a data set to a model with its scores."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from PIL.Image import Image

from tellapart.audit.shortcuts import Shortcut
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TooFewError
from tellapart.data.dataset import SPLITS, Dataset
from tellapart.data.names import counted, natural_key, some
from tellapart.evaluation.folds import LEAST_VALIDATION
from tellapart.evaluation.growth import Growth
from tellapart.evaluation.policy import Policy
from tellapart.model.evidence import Evidence
from tellapart.model.model import Model
from tellapart.search.built import retried
from tellapart.search.choosing import choose, methods_of
from tellapart.search.entrant import Outlook, Winner
from tellapart.search.entrants import Entrants
from tellapart.search.familiar import Familiar, Library
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.leaks import apart, note_shortcuts
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.options import Options
from tellapart.search.scored import Outcomes, Scored, check_combine
from tellapart.search.scoring import flattering_from, read_outcomes, without_flattery
from tellapart.search.workbench import Workbench

_CLASSES_SHOWN = 50


@dataclass(frozen=True)
class Run:
    """A model and how it came about. ``estimate`` is None if no image could be held out.

    ``found`` counts the images that were grouped unasked, and ``ungrouped`` is the accuracy without
    that. ``curve`` and ``pictures`` are those of a network.
    """

    model: Model
    options: Options
    device: str
    training: Labelled
    blend: Blend
    test: Scored | None
    estimate: Scored | None = None
    flattering: float = 1.0
    familiar: Familiar | None = None
    found: dict[str, int] = field(default_factory=dict)
    ungrouped: float | None = None
    shortcuts: list[Shortcut] = field(default_factory=list)
    growth: Growth | None = None
    curve: list[dict[str, Any]] = field(default_factory=list)
    pictures: dict[str, Image] = field(default_factory=dict)
    outlook: Outlook | None = None
    _afterwards: list[Callable[[], None]] = field(default_factory=list)

    @property
    def library(self) -> Library | None:
        if self.familiar is None:
            return None
        entries = [self.training.entries[row] for row in self.familiar.rows]
        return Library(entries, self.familiar.sketches)

    def deciding(self, model: Model) -> "Run":
        """Return the run with the figures of the same model under other decisions."""
        estimate, test = (
            one and Scored.of(model, one.outcomes, self.options.combine)
            for one in (self.estimate, self.test)
        )
        return replace(self, model=model, estimate=estimate, test=test)

    def tidy(self) -> None:
        """Delete the checkpoints, once the model is safe."""
        for action in self._afterwards:
            action()


def train(
    dataset: Dataset,
    options: Options,
    ledger: Ledger,
    *,
    started: float,
    order: Callable[[str], Any] = natural_key,
) -> Run:
    """Fit a model, estimate its accuracy, and only then score the test split.

    ``started`` is the `time.perf_counter` reading from which the budget counts, and ``order`` the
    sort key for the classes.
    """
    methods, is_average = methods_of(options)
    bench = Workbench(options, methods, ledger, started)

    with FeatureCache(ledger.progress) as cache:
        entries = ledger.admit(dataset, bench.bands, cache)
        training = [entry for entry in entries if entry.row.split != "test"]
        say_what_was_found(entries, ledger)
        classes, _, metric = Labeller(ledger, order, None, options).aim(training)
        check_combine(options.combine, metric.positive, entries)
        # A sample of the images might have another rarer class.
        positive = None if metric.positive is None else classes[metric.positive]
        label = Labeller(ledger, order, None, replace(options, positive=positive))
        training, testing, grouping = apart(entries, ledger, find=options.find_groups)
        shortcuts = note_shortcuts(training, ledger)

        bench.prepare(training)
        entrants = Entrants(bench, cache, label, training, testing)
        winner = choose(methods, entrants, is_average=is_average)
        labelled, blend, trained = winner.labelled, winner.blend, winner.trained
        model = _model(winner, ledger)
        is_refitted = trained is None or trained.is_finished
        _note_what_was_measured(dataset, labelled, ledger, options, is_refitted=is_refitted)
        # No other run can use a new network's features.
        is_new = all(part.trained for part in winner.parts)
        outcomes = _tested(model, testing, None if is_new else cache, ledger)
    estimate = _estimate(model, labelled, blend, options.combine)
    flattering = flattering_from(estimate.measures.accuracy if estimate else None)
    outcomes = outcomes and without_flattery(model, outcomes, flattering, ledger)
    ungrouped, growth = _retried(winner, started, bench.deadline)
    return Run(
        model=model,
        options=label.options,
        device=bench.device,
        training=labelled,
        blend=blend,
        estimate=estimate,
        test=Scored.of(model, outcomes, options.combine) if outcomes else None,
        flattering=flattering,
        familiar=winner.built.familiar,
        found=grouping.found,
        ungrouped=ungrouped,
        shortcuts=shortcuts,
        growth=growth,
        curve=trained.curve if trained else [],
        pictures=_shown(trained.pictures, training) if trained else {},
        outlook=winner.outlook,
        # An interrupted network can be taken up from its checkpoint.
        _afterwards=[] if ledger.is_interrupted else bench.afterwards,
    )


def _shown(pictures: dict[str, Image], entries: Sequence[Entry]) -> dict[str, Image]:
    is_private = any(entry.form.is_private for entry in entries)
    return {kind: one for kind, one in pictures.items() if not (is_private and kind == "attention")}


def _model(winner: Winner, ledger: Ledger) -> Model:
    labelled, built, blend, *_ = winner
    metric, (sketch, novelty, *_) = labelled.metric, built.familiar
    model = Model(
        tuple(labelled.classes),
        built.members,
        blend.calibration,
        blend.decision,
        backbone=winner.backbone,
        method=winner.name,
        metric=metric,
        policy=Policy(metric.positive),
        evidence=Evidence.of(blend.held_out),
        sketch=sketch,
        novelty=novelty,
    )
    if novelty.threshold is None:
        ledger.note("Unfamiliar images will not be flagged: too few images could be held out.")
    try:
        return model.decide(false_alarms=metric.false_alarms) if metric.false_alarms else model
    except TooFewError as error:
        ledger.note(f"No threshold was set, and no false-alarm rate is promised. {error}")
        return model


def _tested(
    model: Model, testing: list[Entry], cache: FeatureCache | None, ledger: Ledger
) -> Outcomes | None:
    """Score the test split. An interruption loses that score, but never the model."""
    if not ledger.is_interrupted:
        try:
            return read_outcomes(model, testing, cache, ledger)
        except KeyboardInterrupt:
            ledger.is_interrupted = True
    if testing:
        ledger.note("The test images were not scored. `tellapart evaluate` does that.")
    return None


def _retried(winner: Winner, started: float, deadline: float) -> tuple[float | None, Growth | None]:
    """Of an average, the first member stands for the whole."""
    first = winner.parts[0]
    if not np.array_equal(first.plan.judged, winner.labelled.plan.judged):
        return None, None
    if len(winner.parts) == 1 and not first.blend:
        return retried(winner.built, winner.labelled, winner.blend, started, deadline)
    return retried(first.build(), winner.labelled, first.blend or winner.blend, started, deadline)


def _estimate(model: Model, labelled: Labelled, blend: Blend, combine: str) -> Scored | None:
    judged = [labelled.entries[row] for row in np.flatnonzero(labelled.plan.judged)]
    outcomes = Outcomes(judged, blend.held_out, labelled.classes, blend.corrected, blend.optimism)
    return Scored.of(model, outcomes, combine) if judged else None


def say_what_was_found(entries: Sequence[Entry], ledger: Ledger) -> None:
    training = [entry for entry in entries if entry.row.split != "test"]
    splits = Counter(entry.row.split for entry in entries)
    counts = Counter(label for entry in training for label in entry.row.labels)
    sizes = ", ".join(
        counted(splits[split], f"{name} image") for split, name in SPLITS.items() if splits[split]
    )
    groups = {entry.row.group for entry in training if entry.row.group}
    grouping = f" The training images are in {counted(len(groups), 'group')}." if groups else ""
    classes = (f"{name} ({counts[name]:,})" for name in sorted(counts, key=natural_key))
    if counts:
        ledger.progress.note(
            f"Found {sizes}; skipped {counted(len(ledger.skipped), 'file')}.{grouping}"
        )
        ledger.progress.note(f"{counted(len(counts), 'class')}: {some(classes, _CLASSES_SHOWN)}")


def _note_what_was_measured(
    dataset: Dataset, labelled: Labelled, ledger: Ledger, options: Options, *, is_refitted: bool
) -> None:
    if lost := [
        name for name in dataset.split("train", "val").counts if name not in labelled.classes
    ]:
        ledger.note(f"Left out, for lack of a readable training image: the classes {some(lost)}.")
    plan = labelled.plan
    if plan.by_validation and plan.judged.any():
        part = (
            f"A draw of {counted(plan.judged.sum(), 'training image')}"
            if plan.is_drawn
            else "The validation split"
        )
        use = "the final fit uses it too" if is_refitted else "it was not trained on"
        ledger.note(f"{part} chose the model and gave the estimate; {use}.")
    if plan.is_drawn and dataset.split("val"):
        ledger.note(
            "The validation split joins the training images, being related to them or of other "
            "classes."
        )
    elif options.folds is not None and dataset.split("val"):
        ledger.note("The validation split joins the training images, since folds were asked for.")
    elif not plan.by_validation and dataset.split("val"):
        ledger.note(
            "The validation split joins the training images: to judge alone it needs every class "
            f"and {LEAST_VALIDATION} images that are not related to training images."
        )
    if plan.is_sampled:
        ledger.note(f"All images are trained on; a random {plan.judged.sum():,} give the estimate.")
    judged = set(labelled.truth[labelled.plan.judged].tolist())
    if alone := [name for number, name in enumerate(labelled.classes) if number not in judged]:
        cause = (
            "with no image held out"
            if plan.by_validation or plan.trained_on or plan.is_sampled
            else "having only one image or group"
        )
        ledger.note(
            f"Trained on but not measured, {cause}: {some(alone)}. "
            "The estimate leaves these classes out."
        )
