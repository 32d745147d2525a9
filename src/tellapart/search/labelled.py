"""Numbering the training images' classes, and planning their folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tellapart.core.arrays import Ints
from tellapart.core.errors import TellapartError
from tellapart.data.folders import WAYS_TO_LABEL
from tellapart.evaluation.folds import FoldPlan
from tellapart.search.ledger import Entry, Ledger, groups_of


class Labelled(NamedTuple):
    """Readable training images with their classes, class numbers and folds."""

    entries: list[Entry]
    classes: list[str]
    truth: Ints
    plan: FoldPlan


def check_two_classes(entries: Sequence[Entry], ledger: Ledger) -> None:
    classes = {entry.label for entry in entries}
    cause = "".join(f" Skipped {path}: {reason}." for path, reason in ledger.skipped[:1])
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

    With a count of 1, one part is held out.
    """

    ledger: Ledger
    order: Callable[[str], Any]
    fold_count: int | None
    seed: int

    def __call__(self, entries: list[Entry]) -> Labelled:
        check_two_classes(entries, self.ledger)
        classes = sorted({entry.label for entry in entries}, key=self.order)
        numbers = {name: number for number, name in enumerate(classes)}
        truth = np.array([numbers[entry.label] for entry in entries])
        is_validation = np.array([entry.row.split == "val" for entry in entries])
        groups, rng = groups_of(entries), np.random.default_rng(self.seed)
        if self.fold_count == 1:
            return Labelled(
                entries, classes, truth, FoldPlan.single(truth, groups, is_validation, rng)
            )
        plan = FoldPlan.of(truth, groups, is_validation)
        if self.fold_count and not plan.by_validation:
            plan = plan.dealt(truth, self.fold_count, rng)
        return Labelled(entries, classes, truth, plan)
