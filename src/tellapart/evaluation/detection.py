"""The figures for finding one class among the rest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.bayes_error import bayes_error
from tellapart.evaluation.roc import Counts, Roc


class Detection(NamedTuple):
    """``bayes_error`` is that of two Gaussians fitted to the log-odds; None with too few images."""

    positive: str
    counts: Counts
    auc: float
    average_precision: float
    equal_error_rate: float
    bayes_error: float | None


def log_odds(probabilities: Floats, positive: int) -> Floats:
    others = probabilities @ (np.arange(probabilities.shape[1]) != positive)
    return np.log(probabilities[:, positive].clip(min=1e-300) / others.clip(min=1e-300))


def detection(
    probabilities: Floats, predicted: Ints, truth: Ints, positive: int | None, names: Sequence[str]
) -> Detection | None:
    """Return None without a positive class, or without images of it and of others."""
    own = truth == positive
    if positive is None or not (fewest := min(own.sum(), (~own).sum())):
        return None
    curve = Roc.of(own, probabilities[:, positive])
    return Detection(
        names[positive],
        Counts.of(own, predicted == positive),
        curve.auc,
        curve.average_precision,
        curve.equal_error_rate,
        bayes_error(log_odds(probabilities, positive), own) if fewest > 1 else None,
    )
