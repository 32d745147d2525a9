"""Numbering the training images' classes, and planning their folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tellapart.core.arrays import Ints
from tellapart.core.errors import TellapartError
from tellapart.data.folders import WAYS_TO_LABEL
from tellapart.data.names import composed
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.held_out import class_shares
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.policy import class_number
from tellapart.search.ledger import Entry, Ledger, groups_of
from tellapart.search.options import Options

FOLDS = 5


class Labelled(NamedTuple):
    """Readable training images with their classes, class numbers and folds, and the aim."""

    entries: list[Entry]
    classes: list[str]
    truth: Ints
    plan: FoldPlan
    metric: Metric


def check_two_classes(entries: Sequence[Entry], ledger: Ledger) -> None:
    classes = {entry.label for entry in entries}
    cause = ledger.first_skip
    if not classes:
        raise TellapartError(f"There is no usable training image.{cause}")
    if len(classes) == 1:
        raise TellapartError(
            f"Labels are missing: there is only the class {classes.pop()}, and telling apart takes "
            f"two or more. {WAYS_TO_LABEL}{cause}"
        )


@dataclass(frozen=True)
class Labeller:
    """``order`` sorts the class names. Without a ``fold_count``, each group is a fold.

    With a count of 1, one part is held out. The folds of the ``options`` come before either.
    """

    ledger: Ledger
    order: Callable[[str], Any]
    fold_count: int | None
    options: Options

    def __call__(self, entries: list[Entry]) -> Labelled:
        classes, truth, metric = self.aim(entries)
        return Labelled(entries, classes, truth, self._plan(entries, truth), metric)

    def aim(self, entries: list[Entry]) -> tuple[list[str], Ints, Metric]:
        """Return the classes, each image's number among them, and the metric."""
        check_two_classes(entries, self.ledger)
        classes = sorted({entry.label for entry in entries}, key=self.order)
        numbers = {name: number for number, name in enumerate(classes)}
        truth = np.array([numbers[entry.label] for entry in entries])
        positive = class_number(self.options.positive, [composed(name) for name in classes])
        metric = Metric.of(self.options.metric).aimed(class_shares(truth, len(classes)), positive)
        return classes, truth, metric

    def _plan(self, entries: list[Entry], truth: Ints) -> FoldPlan:
        is_validation = np.array([entry.row.split == "val" for entry in entries])
        groups, rng = groups_of(entries), np.random.default_rng(self.options.seed)
        if isinstance(folds := self.options.folds, int):
            return FoldPlan.by_groups(truth, groups).dealt(truth, folds, rng)
        if folds is not None:
            positions = [entry.position for entry in entries]
            splits = (
                (
                    np.flatnonzero(np.isin(positions, training)),
                    np.flatnonzero(np.isin(positions, held)),
                )
                for training, held in folds
            )
            return FoldPlan.of_splits(truth, groups, splits)
        if self.fold_count == 1:
            return FoldPlan.single(truth, groups, is_validation, rng)
        plan = FoldPlan.of(truth, groups, is_validation)
        if self.fold_count and not plan.by_validation:
            return plan.dealt(truth, self.fold_count, rng)
        return plan
