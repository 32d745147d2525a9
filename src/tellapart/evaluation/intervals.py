"""95% intervals for a rate, when images may come in groups."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from tellapart.core.arrays import Array, Floats, Ints

_Z = float(ndtri(0.975))


class Rate(NamedTuple):
    """A share from 0 to 1 and its 95% interval."""

    value: float
    low: float
    high: float


def wilson(share: float, count: float) -> Rate:
    """Return Wilson's interval for a share of ``count`` independent trials."""
    spread = _Z**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (share * (1 - share) + spread / 4)) / (1 + spread)
    return Rate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))


def rate(
    right: Array, groups: Ints, weights: Floats | None = None, *, inflation: float = 1
) -> Rate | None:
    """Return the weighted mean of ``right`` with its interval, or None if there is no row.

    The interval is Wilson's, for the number of independent images that would vary as much as these
    groups do. That number lies between the count of groups, where each is right or wrong as a
    whole, and the count of images. ``inflation`` multiplies the variance.
    """
    if len(right) == 0:
        return None
    weights = np.ones(len(right)) if weights is None else weights
    share = min(1.0, float(np.average(right, weights=weights)))
    weights = weights / weights.sum()
    groups = np.unique(groups, return_inverse=True)[1]
    most = 1 / np.square(weights).sum()
    fewest = 1 / np.square(np.bincount(groups, weights)).sum()
    group_count = groups.max() + 1
    if group_count == len(right):
        return wilson(share, float(most / inflation))
    variance = np.square(np.bincount(groups, weights * (right - share))).sum()
    # One imagined wrong group: without mistakes, nothing shows that images fail independently.
    count = np.clip((share * (1 - share) + 1 / fewest) / (variance + fewest**-2), fewest, most)
    # Few groups measure their own variance poorly, which Student's t allows for.
    caution = (_Z / stdtrit(max(group_count - 1, 1), 0.975)) ** 2
    return wilson(share, float(max(fewest, count * caution) / inflation))
