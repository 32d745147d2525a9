"""Thresholds that come with a promise. Each is an order statistic of held-out scores.

A promise needs independent scores. A group therefore counts once, by its highest score, so that the
promise holds for every image of a new group at once.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats
from tellapart.core.checks import check_share
from tellapart.core.errors import TooFewError


def neyman_pearson_threshold(
    negatives: ArrayLike, rate: float, confidence: float = 0.95, groups: ArrayLike | None = None
) -> float:
    """Return a score that at most ``rate`` of new negatives exceed, with that confidence.

    This is the umbrella algorithm of Tong, Feng and Li (Science Advances 2018).

    Examples
    --------
    >>> neyman_pearson_threshold(range(1, 201), 0.05)
    196.0
    """
    from scipy.special import bdtrc

    check_share("The rate", rate)
    check_share("The confidence", confidence)
    scores = _independent(negatives, groups)
    is_safe = bdtrc(np.arange(len(scores)), len(scores), 1 - rate) <= 1 - confidence
    if not is_safe.any():
        raise TooFewError(math.ceil(math.log1p(-confidence) / math.log1p(-rate)), len(scores))
    return float(scores[is_safe.argmax()])


def conformal_threshold(
    scores: ArrayLike, coverage: float, groups: ArrayLike | None = None
) -> float:
    """Return a score that new ones stay at or below with probability ``coverage``, on average.

    Examples
    --------
    >>> conformal_threshold(range(1, 100), 0.9)
    90.0
    """
    check_share("The coverage", coverage)
    ordered = _independent(scores, groups)
    rank = math.ceil(round((len(ordered) + 1) * coverage, 9))
    if rank > len(ordered):
        raise TooFewError(math.ceil(round(coverage / (1 - coverage), 9)), len(ordered))
    return float(ordered[rank - 1])


@contextmanager
def needing(promise: str, which: str) -> Iterator[None]:
    """Have a `TooFewError` say what was to be promised, and of which images."""
    try:
        yield
    except TooFewError as error:
        raise TooFewError(error.needed, error.given, promise, which) from None


def _independent(scores: ArrayLike, groups: ArrayLike | None) -> Floats:
    values = np.asarray(scores, np.float64)
    if groups is None:
        return np.sort(values)
    names, numbers = np.unique(groups, return_inverse=True)
    highest = np.full(len(names), -np.inf)
    np.maximum.at(highest, numbers, values)
    return np.sort(highest)
