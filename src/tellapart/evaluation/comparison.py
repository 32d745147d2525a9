"""Whether one classifier is better than another, judged on the same images."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Ints
from tellapart.core.errors import TellapartError
from tellapart.evaluation.intervals import group_numbers, rate


class Comparison(NamedTuple):
    """``difference`` is the first's accuracy minus the second's, with its 95% interval.

    ``only_first`` and ``only_second`` count the images that one alone got right.
    """

    difference: float
    low: float
    high: float
    p_value: float
    only_first: int
    only_second: int


def compare(
    labels: ArrayLike, first: ArrayLike, second: ArrayLike, groups: ArrayLike | None = None
) -> Comparison:
    """Compare two classifiers' predictions for the same images.

    The p-value is exact, under the hypothesis that the two could swap their answers on any group.
    Without groups that is McNemar's test. A large one does not show that they are equal.

    Examples
    --------
    >>> first, second = [1] * 5 + [0] * 15, [0] * 5 + [1] * 15
    >>> round(compare([1] * 20, first, second).p_value, 6)
    0.041389
    """
    truth, one, other = map(np.asarray, (labels, first, second))
    if not len(truth) or not truth.shape == one.shape == other.shape:
        raise TellapartError("Give one label, and one prediction of each classifier, per image.")
    numbers = group_numbers(groups, len(truth))
    lead = (one == truth).astype(np.intp) - (other == truth)
    won, lost = rate(lead > 0, numbers), rate(lead < 0, numbers)
    assert won is not None
    assert lost is not None
    # The two shares' intervals are joined by their correlation (Zou and Donner 2008). Unlike a
    # bootstrap, that does not collapse where the classifiers seldom disagree.
    sums = [np.bincount(numbers, side - side.mean()) for side in (lead > 0, lead < 0)]
    scale = np.linalg.norm(sums[0]) * np.linalg.norm(sums[1])
    correlation = sums[0] @ sums[1] / scale if scale else 0

    def joined(a: float, b: float) -> float:
        return float(np.sqrt(max(0, a * a + b * b - 2 * correlation * a * b)))

    difference = won.value - lost.value
    return Comparison(
        difference,
        difference - joined(won.value - won.low, lost.high - lost.value),
        difference + joined(won.high - won.value, lost.value - lost.low),
        _sign_flip(np.bincount(numbers, lead).astype(np.intp)),
        int((lead > 0).sum()),
        int((lead < 0).sum()),
    )


def _sign_flip(leads: Ints) -> float:
    """Return the chance of a total as far from 0, if a coin gave each lead its sign."""
    from scipy.special import gammaln

    chances = np.ones(1)
    for size, count in zip(*np.unique(np.abs(leads[leads != 0]), return_counts=True), strict=True):
        heads, own = np.arange(count + 1), np.zeros(size * count + 1)
        ways = gammaln(count + 1) - gammaln(heads + 1) - gammaln(count - heads + 1)
        own[::size] = np.exp(ways - count * np.log(2))
        chances = np.convolve(chances, own)
    smaller_side = min(leads[leads > 0].sum(), -leads[leads < 0].sum())
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))
