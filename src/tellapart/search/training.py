"""One training run, from a data set to a model with its scores."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL.Image import Image

from tellapart.core.cache import FeatureCache
from tellapart.data.dataset import SPLITS, Dataset
from tellapart.data.names import counted, natural_key, some
from tellapart.evaluation.folds import LEAST_VALIDATION
from tellapart.evaluation.measures import measure
from tellapart.model.model import Model
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled, Labeller, check_two_classes
from tellapart.search.ledger import Entry, Ledger, Seen
from tellapart.search.menu import WITHOUT_WEIGHTS
from tellapart.search.method import Method
from tellapart.search.options import Options
from tellapart.search.scoring import Scored, score
from tellapart.search.workbench import Workbench

FOLDS = 5
_CLASSES_SHOWN = 50


@dataclass(frozen=True)
class Run:
    """A model and how it came about. ``estimate`` is None if no image could be held out.

    ``curve`` and ``pictures`` are those of a network.
    """

    model: Model
    device: str
    training: Labelled
    blend: Blend
    estimate: Scored | None
    test: Scored | None
    curve: list[dict[str, Any]]
    pictures: dict[str, Image]
    _afterwards: list[Callable[[], None]]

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
    methods = [Method.of(given) for given in options.methods or ["default"]]
    bench = Workbench(options, methods, ledger, started)

    entries = ledger.admit(dataset, bench.bands)
    training = [entry for entry in entries if entry.row.split != "test"]
    _say_what_was_found(entries, training, ledger)
    check_two_classes(training, ledger)
    seen = Seen.of((entry.fingerprint, entry.row.group) for entry in training)
    testing = ledger.without_leaks([entry for entry in entries if entry.row.split == "test"], seen)

    bench.prepare(training)
    methods = _spelled_out(methods, bench)
    is_contest = not all(method.is_whole for method in methods)
    has_network = any(method.is_network for method in methods)
    label = Labeller(
        ledger, order, 1 if has_network else FOLDS if is_contest else None, options.seed
    )
    with FeatureCache(ledger.progress) as cache:
        if is_contest:
            from tellapart.search.contest import Contest

            labelled, member, blend, winner = Contest(bench, cache, label)(
                methods, training, testing
            )
        else:
            labelled, member, blend = bench.fit_default(training, testing, cache, label)
            winner = None
        is_pretrained = winner is None or winner.method.names("backbone", "tokens", "finetune")
        backbone = bench.weights.name if bench.weights and is_pretrained else None
        name = winner.name if winner else None
        classes = tuple(labelled.classes)
        model = Model(classes, (member,), blend.calibration, blend.decision, backbone, name)
        network = winner.network if winner else None
        _note_what_was_measured(
            dataset, labelled, ledger, is_refitted=network is None or network.finishes
        )
        # No other run can use a new network's features.
        test = score(model, testing, None if network else cache, ledger)
    curve, pictures = (network.history.curve, network.pictures) if network else ([], {})
    estimate = _estimate(labelled, blend)
    return Run(
        model, bench.device, labelled, blend, estimate, test, curve, pictures, bench.afterwards
    )


def _spelled_out(methods: list[Method], bench: Workbench) -> list[Method]:
    """Replace "default" by what it means with the weights at hand."""
    named = [method for method in methods if not method.names("default")]
    if len(named) == len(methods):
        return methods
    if bench.weights:
        return [Method.of("ridge"), *named]
    bench.ledger.note(
        "No pretrained weights are used: the model learns from these images alone, which is less "
        "accurate."
    )
    return [*(replace(Method.of(name), is_optional=True) for name in WITHOUT_WEIGHTS), *named]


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


def _note_what_was_measured(
    dataset: Dataset, labelled: Labelled, ledger: Ledger, *, is_refitted: bool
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
    elif not plan.by_validation and dataset.split("val"):
        ledger.note(
            "The validation split joins the training images: to judge alone it needs every class "
            f"and {LEAST_VALIDATION} images that are not related to training images."
        )
    judged = set(labelled.truth[labelled.plan.judged].tolist())
    if alone := [name for number, name in enumerate(labelled.classes) if number not in judged]:
        cause = "with no image held out" if plan.by_validation else "having only one image or group"
        ledger.note(
            f"Trained on but not measured, {cause}: {some(alone)}. "
            "The estimate leaves these classes out."
        )
