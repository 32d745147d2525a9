"""Measures, calibration and decisions for any classifier's held-out probabilities.

In each function, the columns stand for ``classes``, by default the sorted labels.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.errors import TellapartError
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.held_out import HeldOut, class_shares, numbered
from tellapart.evaluation.intervals import group_numbers
from tellapart.evaluation.measures import Measures, measure
from tellapart.evaluation.metric import Metric
from tellapart.evaluation.policy import Policy, class_number


def assess(
    labels: ArrayLike,
    probabilities: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    metric: str | None = None,
    positive: object = None,
    decision: Decision | None = None,
    out_of_fold: bool = False,
) -> Measures:
    """Return every figure of a report, with intervals by group.

    The label is the most probable class unless a ``decision`` is given. Say so where the
    probabilities are ``out_of_fold``, which widens the intervals.

    Examples
    --------
    >>> measures = assess(["ok", "ok", "bad"], [[0.1, 0.9], [0.6, 0.4], [0.8, 0.2]])
    >>> measures.detection.counts, measures.detection.auc
    (Counts(tp=1, fp=1, fn=0, tn=1), 1.0)
    """
    table, truth, names = numbered(labels, probabilities, classes)
    count = table.shape[1]
    shares = class_shares(truth, len(names))[:count]
    aim = Metric.of(metric).aimed(shares, class_number(positive, names[:count])).settled(shares)
    origin: Any = "out-of-fold" if out_of_fold else "test"
    held_out = HeldOut(origin, table, truth, group_numbers(groups, len(truth)))
    measures = measure(held_out, table, decision or Decision(np.ones(count)), names, aim)
    if measures.metric != aim:
        raise TellapartError(f"{aim.name} needs images of the positive class and of another.")
    return measures


def calibrate(
    labels: ArrayLike, logits: ArrayLike, classes: ArrayLike | None = None
) -> Calibration:
    """Return a function from logits, or any scores per class, to calibrated probabilities."""
    table, truth, _ = numbered(labels, logits, classes, known_only=True, sums_to_one=False)
    scale = float(np.ptp(table, axis=1).mean()) or 1
    held_out = HeldOut("validation", table / scale, truth, np.arange(len(truth)))
    fitted = Calibration.fit(held_out, class_shares(truth, table.shape[1]))
    return Calibration(fitted.sharpness / scale, fitted.offsets, fitted.priors)


def decide(
    labels: ArrayLike,
    probabilities: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    classes: ArrayLike | None = None,
    **settings: Any,
) -> Decision:
    """Return the rule that meets the ``settings`` of `Model.decide`; it gives column numbers.

    For new priors, pass all probabilities through `shift_priors` first.
    """
    table, truth, names = numbered(labels, probabilities, classes, known_only=True)
    policy = Policy.of(names, **settings).aimed(class_shares(truth, len(names)))
    numbers = group_numbers(groups, len(truth))
    return policy.decision(np.ones(len(names)), table, truth, numbers, names)
