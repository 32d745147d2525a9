"""The mean and variance of each feature, in one pass and bounded memory."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.threads import map_blocks


def block_rows(X: Array) -> int:
    """Return how many rows of X to work on at once, so that temporaries stay in the cache."""
    return max(64, 500_000 // X.shape[1])


class Moments(NamedTuple):
    """``mass`` is the rows' total weight. A constant feature has a variance of exactly zero."""

    mass: float
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, X: Array, weights: Floats | None = None) -> "Moments":
        origin = X[0 if weights is None else weights.argmax()].astype(np.float64)

        def block(at: slice) -> Moments:
            rows = X[at] - origin
            shares = np.ones(len(rows)) if weights is None else weights[at].astype(np.float64)
            mass = float(shares.sum())
            shares /= mass or 1
            mean = shares @ rows
            variance = shares @ np.square(rows, out=rows) - mean**2
            return cls(mass, origin + mean, variance.clip(min=0))

        return reduce(cls.joined, map_blocks(block, len(X), block_rows(X)))

    def joined(self, other: "Moments") -> "Moments":
        share = other.mass / (self.mass + other.mass or 1)
        gap = other.mean - self.mean
        variance = (1 - share) * (self.variance + share * gap**2) + share * other.variance
        return Moments(self.mass + other.mass, self.mean + share * gap, variance)
