"""Which labels are probably wrong, from probabilities that were held out."""

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats, Ints
from tellapart.evaluation.held_out import numbered

_MOST_VALUES = 500_000
_LEAST_DOUBT = 0.25


def suspect_labels(
    labels: ArrayLike, probabilities: ArrayLike, classes: ArrayLike | None = None
) -> tuple[Ints, Floats]:
    """Return the rows whose label is suspect, and the chance that it is wrong; the worst first.

    The labels are modelled as a draw from sharpened probabilities, of which a share was then moved
    to a random other class. The sharpness and the share are fitted, so a classifier that is merely
    unsure flags little. The list ends where its expected F1 is highest. The columns stand for
    ``classes``, by default the sorted labels.
    """
    from scipy.optimize import minimize
    from scipy.special import softmax

    table, truth, _ = numbered(labels, probabilities, classes, known_only=True)
    logarithms, count = np.log(table.clip(min=1e-12)), table.shape[1]

    def chances(sharpness: float, share: float, rows: Ints) -> tuple[Floats, Floats]:
        own = softmax(sharpness * logarithms[rows], axis=1)[np.arange(len(rows)), truth[rows]]
        return (1 - share) * own, share * (1 - own) / (count - 1)

    some = np.random.default_rng(0).permutation(len(truth))[: max(500, _MOST_VALUES // count)]

    def loss(logs: Floats) -> float:
        sharpness, share = np.exp(logs)
        return float(-np.log(np.add(*chances(sharpness, share, some))).mean())

    start, bounds = np.log([1.2, 0.05]), np.log([(0.5, 5), (1e-4, 0.45)])
    sharpness, share = np.exp(minimize(loss, start, bounds=bounds, tol=1e-5).x)
    kept, moved = chances(sharpness, share, np.arange(len(truth)))
    doubt = moved / (kept + moved)
    rows = np.argsort(-doubt, kind="stable")
    expected_f1 = doubt[rows].cumsum() / (np.arange(1, len(rows) + 1) + doubt.sum())
    rows = rows[: min(expected_f1.argmax() + 1, (doubt > _LEAST_DOUBT).sum())]
    return rows, doubt[rows]


def confident_joint(
    labels: ArrayLike, probabilities: ArrayLike, classes: ArrayLike | None = None
) -> Floats:
    """Return the estimated shares of (given class, true class), by confident learning.

    An image counts for its most probable class among those whose probability reaches that class's
    mean on its own images (Northcutt et al., JAIR 2021).
    """
    table, truth, _ = numbered(labels, probabilities, classes, known_only=True)
    count = table.shape[1]
    sizes = np.bincount(truth, minlength=count)
    means = np.bincount(truth, table[np.arange(len(truth)), truth], count) / sizes.clip(min=1)
    passes = table >= np.where(sizes, means - 1e-9, 2)
    sure, joint = passes.any(axis=1), np.zeros((count, count))
    np.add.at(joint, (truth[sure], (table * passes)[sure].argmax(axis=1)), 1)
    return joint / joint.sum(axis=1, keepdims=True).clip(min=1) * sizes[:, None] / len(truth)
