"""95% intervals for a rate, when images may come in groups."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats, Ints
from tellapart.core.errors import TellapartError

_Z = NormalDist().inv_cdf(0.975)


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
    right: ArrayLike,
    groups: ArrayLike | None = None,
    weights: Floats | None = None,
    *,
    inflation: float = 1,
) -> Rate | None:
    """Return the weighted mean of ``right`` with its interval, or None if there is no row.

    The interval is Wilson's, for the number of independent images that would vary as much as these
    groups do. That number lies between the count of groups, where each is right or wrong as a
    whole, and the count of images. ``inflation`` multiplies the variance.
    """
    from scipy.special import stdtrit

    right = np.asarray(right)
    if len(right) == 0:
        return None
    weights = np.ones(len(right)) if weights is None else weights
    share = min(1.0, float(np.average(right, weights=weights)))
    weights = weights / weights.sum()
    groups = group_numbers(groups, len(right))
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


def group_numbers(groups: ArrayLike | None, count: int) -> Ints:
    """Number the groups of ``count`` rows from 0. A row whose group is None or NaN stands alone."""
    if groups is None:
        return np.arange(count)
    given = np.asarray(groups)
    if given.shape != (count,):
        raise TellapartError(
            f"There are {count} images and {given.size} groups; give one for each."
        )
    if given.dtype.kind in "iuU":
        return np.unique(given, return_inverse=True)[1]
    numbers: dict[object, int] = {}
    keys = (object() if key is None or key != key else key for key in given.tolist())
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def cluster_bootstrap(
    measure: Callable[[Floats], float], groups: ArrayLike, resamples: int = 2000, seed: int = 0
) -> Rate:
    """Return any measure with the middle 95% of its values when whole groups are resampled.

    ``measure`` takes a weight for each image: how often it was drawn. It may return NaN. The
    interval is too narrow with fewer than about 30 groups, or with no mistakes.
    """
    numbers, rng = group_numbers(groups, np.size(groups)), np.random.default_rng(seed)
    count = numbers.max() + 1
    draws = (
        np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(resamples)
    )
    with np.errstate(invalid="ignore"):
        values = [measure(drawn[numbers].astype(np.float64)) for drawn in draws]
    value = measure(np.ones(len(numbers)))
    low, high = np.nanquantile([value, *values], [0.025, 0.975])
    return Rate(value, min(value, float(low)), max(value, float(high)))
