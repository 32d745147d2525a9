"""Scoring a finished model on images that played no part in making it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tellapart.core.arrays import Bools, Ints
from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset
from tellapart.data.detectors import for_detector
from tellapart.data.names import counted, natural_key, some
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.intervals import Rate
from tellapart.model.model import Model
from tellapart.search.leaks import Seen, grouped, without_leaks
from tellapart.search.ledger import Entry, Ledger, groups_of, images_of
from tellapart.search.scored import Outcomes

_CLEARLY_BETTER = 0.03


def flattering_from(estimate: Rate | None) -> float:
    """Return the accuracy that new images would not exceed."""
    return max(estimate.high, estimate.value + _CLEARLY_BETTER) if estimate else 0.0


def read_outcomes(
    model: Model, entries: Sequence[Entry], cache: FeatureCache | None, ledger: Ledger
) -> Outcomes | None:
    """Return the model's scores, or None if no image is readable."""
    results = model.read(images_of(entries).named(), cache)
    pairs = list(ledger.keep_readable(entries, results, "Scoring images"))
    if not pairs:
        return None
    readable, present = [entry for entry, _ in pairs], {entry.label for entry, _ in pairs}
    untrained = sorted(present.difference(trained := model.names), key=natural_key)
    if untrained:
        count = sum(entry.label in untrained for entry in readable)
        ledger.note(
            f"Never trained on: {some(untrained)}. "
            f"The score counts their {counted(count, 'test image')} as wrong."
        )
    if absent := [name for name in trained if name not in present]:
        ledger.note(f"Not measured by the test, which has no image of them: {some(absent)}.")
    numbers = {name: number for number, name in enumerate(trained + untrained)}
    held_out = HeldOut(
        "test",
        np.stack([reading.scores for _, reading in pairs]),
        np.array([numbers[entry.label] for entry in readable]),
        groups_of(readable),
    )
    sketches = np.array([reading.sketch for _, reading in pairs]) if model.sketch else None
    return Outcomes(readable, held_out, list(numbers), sketches=sketches)


def without_flattery(
    model: Model, outcomes: Outcomes, flattering: float, ledger: Ledger
) -> Outcomes | None:
    """Leave out the images related to training images, if they score better than new ones could."""
    right = model.decision(model.calibration(outcomes.held_out.scores)) == outcomes.held_out.truth
    if len(kept := unflattering(outcomes.entries, right, flattering, ledger)) == len(right):
        return outcomes
    return replace(outcomes.part(kept), with_leaks=float(right.mean())) if len(kept) else None


def unflattering(entries: Sequence[Entry], right: Bools, flattering: float, ledger: Ledger) -> Ints:
    """Return the rows to keep: all, or those that are not related to training images."""
    is_related = np.array([entry.related_to is not None for entry in entries])
    if not is_related.any():
        return np.arange(len(entries))
    found = (
        f"{counted(int(is_related.sum()), 'test image')} of {len(right):,} look like other views "
        "of training images"
    )
    if right[is_related].mean() <= flattering:
        ledger.note(f"{found}. They score no better than new images should, so they stay in.")
        return np.arange(len(entries))
    for entry in entries:
        if entry.related_to:
            ledger.skip(entry.name, f"it is related to the training image {entry.related_to}")
    ledger.note(
        f"{found}, and are left out of the score. With them, the accuracy would be "
        f"{right.mean():.1%}. If they are in fact independent, add --no-find-groups."
    )
    return np.flatnonzero(~is_related)


def new_entries(
    model: Model,
    dataset: Dataset,
    seen: Seen | None,
    cache: FeatureCache,
    ledger: Ledger,
    *,
    find: bool,
) -> list[Entry]:
    """Return a data set's images with their groups, less what the model has seen."""
    if seen and seen.pattern and not any(dataset.groups):
        with suppress(TellapartError):  # These files need not be named like the training ones.
            dataset = dataset.grouped_by(seen.pattern).noting(
                f"Grouped by {seen.pattern}, as in training."
            )
    entries = ledger.admit(dataset, model.members[0].extractor.conversion.bands, cache)
    ledger.progress.note(f"Found {counted(len(entries), 'image')} to score.")
    find &= model.task != "normal-only"
    if seen is None and model.task != "words":
        ledger.note(
            "No state folder lies beside this model, so training images could not be ruled out."
        )
    elif seen and entries:
        find &= seen.finds_groups
        if not (entries := without_leaks(entries, seen._replace(finds_groups=find), ledger)):
            raise nothing_new()
    return grouped(entries, ledger, find=find, what="test")[0]


def score_new(
    model: Model, dataset: Dataset, seen: Seen | None, ledger: Ledger, *, find: bool = True
) -> Outcomes:
    """Score all of a data set that is new to the model."""
    if model.task == "multi-label":
        raise TellapartError("This takes a model that gives one label per image.")
    dataset.check_one_label_each()
    if model.rest is not None:
        dataset = for_detector(dataset, model.names[1 - model.rest], model.names[model.rest])
    with FeatureCache(ledger.progress) as cache:
        entries = new_entries(model, dataset, seen, cache, ledger, find=find)
        outcomes = read_outcomes(model, entries, cache, ledger)
    if outcomes is None:
        raise TellapartError("None of the images could be read.")
    if not (outcomes := without_flattery(model, outcomes, seen.flattering if seen else 1, ledger)):
        raise nothing_new()
    return outcomes


def nothing_new() -> TellapartError:
    return TellapartError(
        "The model was trained on all of these images or their groups, so a score on them "
        "would say nothing. Give images that it has not seen; the run's report has the "
        "estimate from its training images."
    )
