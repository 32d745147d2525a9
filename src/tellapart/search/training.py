"""One training run, from a data set to a model with its scores."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tellapart.core.cache import FeatureCache
from tellapart.core.device import resolve_device
from tellapart.data.conversion import Conversion
from tellapart.data.dataset import SPLITS, Dataset
from tellapart.data.depth import common_range
from tellapart.data.names import counted, natural_key, some
from tellapart.evaluation.folds import LEAST_VALIDATION
from tellapart.evaluation.measures import measure
from tellapart.features.default_views import default_extractor
from tellapart.features.extractor import Extractor
from tellapart.features.weights import find_weights
from tellapart.model.model import Member, Model
from tellapart.search.budget import SIZES, extractor_within
from tellapart.search.default import DefaultFit, Labelled, check_two_classes
from tellapart.search.heads import Blend
from tellapart.search.ledger import Entry, Ledger, Seen
from tellapart.search.options import Options
from tellapart.search.scoring import Scored, score

_CLASSES_SHOWN = 50


@dataclass(frozen=True)
class Run:
    """A model and how it came about. ``estimate`` is None if no image could be held out."""

    model: Model
    device: str
    training: Labelled
    blend: Blend
    estimate: Scored | None
    test: Scored | None


def train(
    dataset: Dataset,
    options: Options,
    ledger: Ledger,
    *,
    started: float,
    order: Callable[[str], Any] = natural_key,
) -> Run:
    """Fit the default classifier, estimate its accuracy, and only then score the test split.

    ``started`` is the `time.perf_counter` reading from which the budget counts, and ``order`` the
    sort key for the classes.
    """
    sizes = SIZES if options.size is None else (options.size,)
    conversion = Conversion(sizes[0], bands=options.bands)
    device = "cpu" if options.backbone is None else resolve_device(options.device)

    entries = ledger.admit(dataset, options.bands)
    training = [entry for entry in entries if entry.row.split != "test"]
    _say_what_was_found(entries, training, ledger)
    check_two_classes(training, ledger)
    seen = Seen.of((entry.fingerprint, entry.row.group) for entry in training)
    testing = ledger.without_leaks([entry for entry in entries if entry.row.split == "test"], seen)

    value_range = common_range(entry.value_range for entry in training if entry.value_range)
    if value_range:
        ledger.note("Deep images are read from {:g} (black) to {:g} (white).".format(*value_range))
    before_download = time.perf_counter()
    weights = None if options.backbone is None else find_weights(options.backbone, ledger.progress)
    started += time.perf_counter() - before_download

    def prepare(size: int) -> Extractor:
        sized = replace(conversion, size=size, value_range=value_range)
        return default_extractor(sized, weights, device, ledger.progress)

    with FeatureCache(ledger.progress) as cache:
        if (budget := options.budget) is None:
            extractor = prepare(sizes[0])
        else:
            everything = training + testing
            extractor = extractor_within(
                budget, started + budget, sizes, prepare, everything, cache, ledger
            )
        fit = DefaultFit(extractor, cache, ledger, np.random.default_rng(options.seed), order)
        labelled, head, blend = fit(training)
        model = Model(
            tuple(labelled.classes),
            (Member(extractor, head),),
            blend.calibration,
            blend.decision,
            weights.name if weights else None,
        )
        _note_what_was_measured(dataset, labelled, ledger)
        test = score(model, testing, cache, ledger)
    return Run(model, device, labelled, blend, _estimate(labelled, blend), test)


def _estimate(labelled: Labelled, blend: Blend) -> Scored | None:
    judged = [labelled.entries[row] for row in np.flatnonzero(labelled.plan.judged)]
    if not judged:
        return None
    measures = measure(
        blend.held_out,
        blend.calibration,
        blend.decision,
        labelled.classes,
        corrected=blend.corrected,
    )
    return Scored(measures, judged)


def _say_what_was_found(
    entries: Sequence[Entry], training: Sequence[Entry], ledger: Ledger
) -> None:
    splits = Counter(entry.row.split for entry in entries)
    counts = Counter(entry.label for entry in training)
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


def _note_what_was_measured(dataset: Dataset, labelled: Labelled, ledger: Ledger) -> None:
    if lost := [
        name for name in dataset.split("train", "val").counts if name not in labelled.classes
    ]:
        ledger.note(f"Left out, for lack of a readable training image: the classes {some(lost)}.")
    if labelled.plan.by_validation:
        ledger.note(
            "The validation split chose the model and gave the estimate; the final fit uses it too."
        )
    elif dataset.split("val"):
        ledger.note(
            "The validation split joins the training images: to judge alone it needs every class "
            f"and {LEAST_VALIDATION} images that are not related to training images."
        )
    judged = set(labelled.truth[labelled.plan.judged].tolist())
    if alone := [name for number, name in enumerate(labelled.classes) if number not in judged]:
        ledger.note(
            f"Trained on but not measured, having only one image or group: {some(alone)}. "
            "The estimate leaves these classes out."
        )
