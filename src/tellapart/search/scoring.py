"""Scoring a finished model on images that played no part in making it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.data.dataset import Dataset
from tellapart.data.names import composed, counted, natural_key, some
from tellapart.evaluation.held_out import HeldOut
from tellapart.evaluation.measures import Measures, measure
from tellapart.model.model import Model
from tellapart.search.ledger import Entry, Ledger, Seen, groups_of, images_of


@dataclass(frozen=True)
class Scored:
    """Measures, and the images that their rows stand for."""

    measures: Measures
    entries: list[Entry]


def class_names(model: Model) -> list[str]:
    return [composed(str(label)) for label in model.classes]


def score(
    model: Model, entries: Sequence[Entry], cache: FeatureCache | None, ledger: Ledger
) -> Scored | None:
    """Return the test figures, or None if no image is readable."""
    results = model.scores(images_of(entries).named(), cache)
    pairs = list(ledger.keep_readable(entries, results, "Scoring test images"))
    if not pairs:
        return None
    readable = [entry for entry, _ in pairs]
    trained, present = class_names(model), {entry.label for entry in readable}
    untrained = sorted(present.difference(trained), key=natural_key)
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
        np.stack([scores for _, scores in pairs]),
        np.array([numbers[entry.label] for entry in readable]),
        groups_of(readable),
    )
    return Scored(measure(held_out, model.calibration, model.decision, list(numbers)), readable)


def evaluate(model: Model, dataset: Dataset, seen: Seen | None, ledger: Ledger) -> Scored:
    """Score a data set's test split or, if it has none, all of it, less what the model has seen."""
    if seen and seen.pattern and not any(dataset.groups):
        with suppress(TellapartError):  # These files need not be named like the training ones.
            dataset = dataset.grouped_by(seen.pattern).noting(
                f"Grouped by {seen.pattern}, as in training."
            )
    if test := dataset.split("test"):
        dataset = test
    entries = ledger.admit(dataset, model.members[0].extractor.conversion.bands)
    ledger.progress.note(f"Found {counted(len(entries), 'image')} to score.")
    if seen is None:
        ledger.note(
            "No state folder lies beside this model, so training images could not be ruled out."
        )
    elif entries and not (entries := ledger.without_leaks(entries, seen)):
        raise TellapartError(
            "The model was trained on all of these images or their groups, so a score on them "
            "would say nothing. Give images that it has not seen; the run's report has the "
            "estimate from its training images."
        )
    with FeatureCache(ledger.progress) as cache:
        scored = score(model, entries, cache, ledger)
    if scored is None:
        raise TellapartError("None of the images could be read.")
    return scored
