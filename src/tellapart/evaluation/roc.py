"""How well a score separates a positive class from the rest, at every threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.errors import TellapartError


class Counts(NamedTuple):
    """Hits, false alarms, misses and correct rejections."""

    tp: int
    fp: int
    fn: int
    tn: int

    @classmethod
    def of(cls, is_positive: Bools, is_flagged: Bools) -> "Counts":
        tn, fp, fn, tp = np.bincount(2 * is_positive + is_flagged, minlength=4).tolist()
        return cls(tp, fp, fn, tn)


@dataclass(frozen=True)
class Roc:
    """The curve of calling an image positive when its score is at least each of ``thresholds``.

    Those fall from infinity. ``hits`` and ``false_alarms`` count the images flagged at each; tied
    scores move as one step.

    Examples
    --------
    >>> Roc.of([False, False, True, True], [0.1, 0.4, 0.35, 0.8]).auc
    0.75
    """

    thresholds: Floats
    hits: Floats
    false_alarms: Floats
    _cells: Ints

    @classmethod
    def of(cls, is_positive: ArrayLike, scores: ArrayLike) -> "Roc":
        positive, values = np.asarray(is_positive), np.asarray(scores, np.float64)
        if positive.ndim != 1 or positive.shape != values.shape or np.isnan(values).any():
            raise TellapartError("Give one score for each image, and none that is NaN.")
        if set(np.unique(positive).tolist()) != {False, True}:
            raise TellapartError(
                "A ROC curve needs positive and negative images, marked true and false; there is "
                "only one class here, or there are other marks."
            )
        levels, steps = np.unique(-values, return_inverse=True)
        thresholds, cells = np.append(np.inf, -levels), 2 * (steps + 1) + positive.astype(np.intp)
        return cls(thresholds, thresholds, thresholds, cells).weighted(None)

    def weighted(self, weights: Floats | None) -> "Roc":
        """Return the curve in which each image counts that many times."""
        tallies = np.bincount(self._cells, weights, 2 * len(self.thresholds)).reshape(-1, 2)
        false_alarms, hits = tallies.cumsum(axis=0, dtype=np.float64).T
        return Roc(self.thresholds, hits, false_alarms, self._cells)

    @property
    def tpr(self) -> Floats:
        return self.hits / self.hits[-1]

    @property
    def fpr(self) -> Floats:
        return self.false_alarms / self.false_alarms[-1]

    @property
    def precision(self) -> Floats:
        """With `tpr`, the precision-recall curve. It is NaN where nothing is flagged."""
        with np.errstate(invalid="ignore"):
            return self.hits / (self.hits + self.false_alarms)

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def average_precision(self) -> float:
        return float(np.nansum(np.diff(self.tpr) * self.precision[1:]))

    @property
    def equal_error_rate(self) -> float:
        """The rate at which misses are as common as false alarms."""
        return float(np.interp(1, self.tpr + self.fpr, self.fpr))

    def recall_at(self, false_alarms: float) -> float:
        """Return the most recall of any threshold with at most that rate of false alarms."""
        return float(self.tpr[self.fpr <= false_alarms][-1])

    def counts(self, threshold: float) -> Counts:
        at = np.flatnonzero(self.thresholds >= threshold)[-1]
        tp, fp = int(self.hits[at]), int(self.false_alarms[at])
        return Counts(tp, fp, int(self.hits[-1]) - tp, int(self.false_alarms[-1]) - fp)
