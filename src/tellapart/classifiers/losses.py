"""The losses of the linear classifier, as functions of the scores.

Classes run along the second-last axis and samples along the last, so that every sum over the few
classes is a fast sum of long rows. Each function takes the scores and the class indicators, and
returns the loss of each sample, its gradient in the scores, and its second derivative in each
score.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats
from tellapart.core.checks import check_choice, check_indices
from tellapart.core.errors import TellapartError

LossName = Literal["softmax", "hinge", "squared_hinge", "one_vs_rest", "binary_cross_entropy"]
Terms = tuple[Floats, Floats, Floats]
Loss = Callable[[Floats, Floats], Terms]

_LEAST_EXPONENT = -50  # Smaller powers would turn into denormal numbers, which are slow.


def softmax(scores: Floats, targets: Floats) -> Terms:
    shifted = scores - scores.max(axis=-2, keepdims=True)
    shares = np.exp(shifted.clip(min=_LEAST_EXPONENT))
    sums = shares.sum(axis=-2, keepdims=True)
    shares /= sums
    losses = np.log(sums[..., 0, :]) - (shifted * targets).sum(axis=-2)
    return losses, shares - targets, shares * (1 - shares)


def binary_cross_entropy(scores: Floats, targets: Floats) -> Terms:
    small = np.exp((-np.abs(scores)).clip(min=_LEAST_EXPONENT))
    shares = np.where(scores > 0, 1, small) / (1 + small)
    losses = scores.clip(min=0) - scores * targets + np.log1p(small)
    return losses.sum(axis=-2), shares - targets, shares * (1 - shares)


def _margins(scores: Floats, targets: Floats) -> Floats:
    """Return Weston and Watkins's max(0, s_j − s_y + 1), and zero for j = y."""
    own = (scores * targets).sum(axis=-2, keepdims=True)
    return (scores - (own - 1)).clip(min=0) * (1 - targets)


def _with_own_class(losses: Floats, slopes: Floats, bends: Floats, targets: Floats) -> Terms:
    slopes -= targets * slopes.sum(axis=-2, keepdims=True)
    bends += targets * bends.sum(axis=-2, keepdims=True)
    return losses.sum(axis=-2), slopes, bends


def squared_hinge(scores: Floats, targets: Floats) -> Terms:
    margins = _margins(scores, targets)
    return _with_own_class(margins**2, 2 * margins, 2 * np.sign(margins), targets)


def hinge(scores: Floats, targets: Floats, rounding: float = 0) -> Terms:
    """The kink becomes a parabola over margins up to ``rounding``, for solvers that need slopes."""
    margins = _margins(scores, targets)
    if not rounding:
        return _with_own_class(margins, np.sign(margins), np.zeros_like(margins), targets)
    slopes = (margins / rounding).clip(max=1)
    bends = np.sign(slopes * (1 - slopes)) / rounding
    return _with_own_class(slopes * (margins - slopes * (rounding / 2)), slopes, bends, targets)


def one_vs_rest(scores: Floats, targets: Floats) -> Terms:
    """The squared hinge of each class against all others."""
    signs = 1 - 2 * targets
    margins = (1 + signs * scores).clip(min=0)
    return (margins**2).sum(axis=-2), 2 * signs * margins, 2 * np.sign(margins)


LOSSES: dict[str, Loss] = {
    loss.__name__: loss
    for loss in (softmax, hinge, squared_hinge, one_vs_rest, binary_cross_entropy)
}


def indicators(labels: np.ndarray, class_count: int, kind: np.dtype) -> Floats:
    """Return (classes, n) indicators, from class numbers or from (n, classes) indicators."""
    table = labels.T if labels.ndim == 2 else labels == np.arange(class_count)[:, None]
    return np.ascontiguousarray(table, kind)


def loss_and_gradient(scores: ArrayLike, y: ArrayLike, loss: LossName) -> tuple[float, Floats]:
    """Return the mean loss of scores (n, classes) for class numbers y, and its gradient in them.

    Examples
    --------
    >>> value, gradient = loss_and_gradient([[3.2, 5.1, -1.7]], [0], "hinge")
    >>> round(value, 6), gradient
    (2.9, array([[-1.,  1.,  0.]]))
    """
    check_choice("loss", loss, LOSSES)
    table, labels = np.asarray(scores, np.float64), np.asarray(y)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise TellapartError("The scores must be finite numbers of shape (samples, classes).")
    check_indices("y", labels.astype(np.intp, casting="same_kind"), table.shape[1], len(table))
    losses, slopes, _ = LOSSES[loss](table.T, indicators(labels, table.shape[1], table.dtype))
    return float(losses.mean()), slopes.T / len(table)
