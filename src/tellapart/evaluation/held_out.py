"""Scores of images that the scoring model has not seen."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.errors import TellapartError

Origin = Literal["out-of-fold", "held-out", "validation", "test"]


@dataclass(frozen=True)
class HeldOut:
    """Scores (n, classes) with each row's class and group.

    Calibration and measures take nothing else, and there is no origin for in-sample scores. A
    class number beyond the last column is a class that the model was never trained on.
    """

    origin: Origin
    scores: Floats
    truth: Ints
    groups: Ints

    def part(self, rows: Ints | Bools) -> "HeldOut":
        return HeldOut(self.origin, self.scores[rows], self.truth[rows], self.groups[rows])


def class_shares(truth: Ints, class_count: int) -> Floats:
    return np.bincount(truth, minlength=class_count).clip(min=1) / len(truth)


def numbered(
    labels: ArrayLike,
    table: ArrayLike,
    classes: ArrayLike | None,
    *,
    known_only: bool = False,
    sums_to_one: bool = True,
) -> tuple[Floats, Ints, list[str]]:
    """Check a caller's scores. Return them, each label's column, and the names of the classes.

    Labels that have no column come last. One score per image is that of the second class.
    """
    given, values = np.asarray(labels), np.asarray(table, np.float64)
    known = np.unique(given) if classes is None else np.asarray(classes)
    if values.ndim == 1:
        values = np.column_stack([1 - values if sums_to_one else 0 * values, values])
    if len(known) < 2:
        raise TellapartError("There is only one class. Give the classifier's `classes` too.")
    if not given.size or given.ndim != 1 or values.shape != (len(given), len(known)):
        raise TellapartError(
            f"There are {given.size} labels of {len(known)} classes, and scores of the shape "
            f"{values.shape}. If a class is absent, name the columns in `classes`."
        )
    if not np.isfinite(values).all():
        raise TellapartError("Some scores are not finite.")
    if sums_to_one and ((values < 0).any() or np.abs(values.sum(axis=1) - 1).max() > 1e-3):
        raise TellapartError("Each image's probabilities must lie from 0 to 1, and sum to 1.")
    numbers = {name: number for number, name in enumerate(known.tolist())}
    truth = np.array([numbers.setdefault(label, len(numbers)) for label in given.tolist()])
    if known_only and len(numbers) > len(known):
        raise TellapartError(f"The label {list(numbers)[-1]!r} is not among the classes.")
    return values, truth, list(map(str, numbers))
