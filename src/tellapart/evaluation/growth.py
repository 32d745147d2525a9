"""The learning curve: accuracy against the number of training images."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Array, Ints
from tellapart.evaluation.folds import FoldPlan

Retrial = Callable[[Ints, Ints], Array]
"""From some rows and their groups, whether each is right when they alone are cross-validated.

Rows that cannot be judged are left out.
"""

_PARTS = (8, 4, 2)
_LEAST_PER_CLASS, _ENOUGH_ROWS = 2, 1000


class Growth(NamedTuple):
    """``doubling_gain`` is the accuracy that twice the images would add, if the trend went on."""

    images: list[int]
    accuracy: list[float]
    doubling_gain: float


def growth(
    retrial: Retrial, truth: Ints, groups: Ints, with_all: float | None = None
) -> Growth | None:
    """Cut the groups into 8, 4 and 2 parts, and cross-validate within the parts.

    ``with_all`` is the accuracy with every image, if that is known.
    """
    plan, sizes, scores = FoldPlan.by_groups(truth, groups), [], []
    for count in _PARTS:
        if len(np.unique(groups)) >= _LEAST_PER_CLASS * count * (truth.max() + 1):
            parts, right = plan.dealt(truth, count, np.random.default_rng(0)).folds, list[bool]()
            for rows in (np.flatnonzero(parts == part) for part in range(count)):
                if len(right) < _ENOUGH_ROWS and len(np.unique(truth[rows])) > 1:
                    right += retrial(rows, groups[rows]).tolist()
            if right:
                sizes.append(len(truth) // count)
                scores.append(float(np.mean(right)))
    if not sizes:
        return None
    if with_all is None:
        if not len(outcomes := retrial(np.arange(len(truth)), groups)):
            return None
        with_all = float(outcomes.mean())
    sizes.append(len(truth))
    scores.append(with_all)
    # Errors tend to fall as a power of the images. The last three points give its exponent.
    errors = 1 - np.array(scores[-3:]) + 0.5 / len(truth)
    slope = np.polyfit(np.log(sizes[-3:]), np.log(errors), 1)[0]
    return Growth(sizes, scores, float((1 - scores[-1]) * (1 - 2 ** np.clip(slope, -1, 0))))
