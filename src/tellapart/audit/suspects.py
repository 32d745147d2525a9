"""Finding wrong labels from any features."""

import numpy as np
from numpy.typing import ArrayLike

from tellapart.classifiers.primal_ridge import PrimalRidge
from tellapart.core.arrays import Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.evaluation.assessment import calibrate
from tellapart.evaluation.folds import members_of
from tellapart.evaluation.intervals import group_numbers
from tellapart.evaluation.selection import squared_errors
from tellapart.evaluation.suspects import suspect_labels

_PENALTIES = (0.05, 0.25, 1.25, 6.0)


def find_suspects(
    features: ArrayLike, labels: ArrayLike, groups: ArrayLike | None = None
) -> tuple[Ints, Floats]:
    """Return the rows whose label is probably wrong, and that chance; the worst first.

    Ridge gives the exact held-out scores for `suspect_labels`. It suits up to a few thousand
    features.
    """
    rows, (classes, truth) = (
        np.asarray(features, np.float32),
        np.unique(labels, return_inverse=True),
    )
    if rows.ndim != 2 or len(rows) != len(truth) or not np.isfinite(rows).all():
        raise TellapartError("Give a row of finite features for each label.")
    if len(classes) < 2:
        raise TellapartError("There is only one class, so no label can be told to be wrong.")
    rows = rows / np.sqrt(rows.var(axis=0).sum() or 1)
    folds = members_of(group_numbers(groups, len(truth)))
    scores = PrimalRidge(rows, truth, len(classes)).held_out(_PENALTIES, folds)
    best = scores[squared_errors(scores, truth).sum(axis=1).argmin()]
    return suspect_labels(truth, calibrate(truth, best)(best))
