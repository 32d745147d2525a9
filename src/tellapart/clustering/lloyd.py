"""Lloyd's rounds: give each row to its nearest centre, and move each centre to its rows' middle."""

from typing import Any, NamedTuple

import numpy as np

from tellapart.clustering.assignment import Assignment
from tellapart.core.arrays import Floats, Ints
from tellapart.core.threads import parallel_map, run_blocks, serial_blas
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.compiled import kernel
from tellapart.numerics.distances import Metric, total, unit_rows
from tellapart.numerics.moments import block_rows
from tellapart.numerics.neighbours import Neighbours
from tellapart.numerics.panels import total_variance, useful_origin


class Clusters(NamedTuple):
    """``cost`` is the sum of squared distances, or for L1 of the distances themselves."""

    centres: Floats
    labels: Ints
    cost: float
    rounds: int


def lloyd(X: Floats, start: Floats, metric: str, most_rounds: int, tolerance: float) -> Clusters:
    """Cluster X, whose rows must have unit length for "cosine".

    It ends when no row changes, or the centres' squared moves sum to at most ``tolerance`` times
    the features' mean variance.
    """
    sample = spread_sample(X, 2048)
    variance = total_variance(sample)
    settled = tolerance * variance / X.shape[1]
    origin = useful_origin(sample, variance) * (metric == "l2")
    X = np.ascontiguousarray(X - origin if origin.any() else X)
    centres, power = np.ascontiguousarray(start - origin, X.dtype), 1.0 if metric == "l1" else 2.0
    with serial_blas():
        state = _Medians(X, centres) if metric == "l1" else _Means(X, centres, metric == "cosine")
        state.assign(centres)
        rounds, is_settled = 0, False
        while rounds < most_rounds and not is_settled:
            moved = state.middles(centres)
            has_refilled = _refill(X, moved, state.labels, state.counts, power)
            is_slight = np.square(moved - centres).sum() <= settled
            is_settled = (not state.assign(moved) or is_slight) and not has_refilled
            centres, rounds = moved, rounds + 1
    cost = float(_costs(X, centres, state.labels, power).sum())
    return Clusters(centres + origin, state.labels, cost, rounds)


def _refill(X: Floats, centres: Floats, labels: Ints, counts: Ints, power: float) -> bool:
    """Move the centres that have no rows to the rows fitted worst, and say whether any moved."""
    if counts.all():
        return False
    empty, costs = np.flatnonzero(counts == 0), _costs(X, centres, labels, power)
    worst = np.argsort(-costs, kind="stable")[: len(empty)]
    # With too few distinct rows some stay empty: what is left of the costs then is rounding.
    noise = _costs(X[worst], np.zeros_like(X[:1]), np.zeros_like(worst), power) * 1e-12
    worst = worst[costs[worst] > noise]
    centres[empty[: len(worst)]] = X[worst]
    return len(worst) > 0


class _Means:
    """Keeps each cluster's sum, so that a round costs only the rows that changed sides."""

    def __init__(self, X: Floats, centres: Floats, on_sphere: bool) -> None:
        self._changes, self._X, self._on_sphere = Assignment(X, centres), X, on_sphere
        self._sums = np.zeros(centres.shape)
        self.labels, self.counts = np.full(len(X), -1), np.zeros(len(centres), np.intp)

    def assign(self, centres: Floats) -> int:
        """Give each row to its nearest centre, and return how many changed."""
        rows, labels = self._changes(centres)
        transfer(self._X, rows, labels, self.labels, self._sums, self.counts)
        self._sums[self.counts == 0] = 0
        return len(rows)

    def middles(self, centres: Floats) -> Floats:
        sums, counts = self._sums, self.counts
        means = unit_rows(sums) if self._on_sphere else sums / counts.clip(1)[:, None]
        is_placed: Any = means.any(axis=1) if self._on_sphere else counts > 0
        return np.where(is_placed[:, None], means, centres).astype(centres.dtype)


class _Medians:
    def __init__(self, X: Floats, centres: Floats) -> None:
        self._X, self._stale = X, np.ones(len(centres), bool)
        self.labels: Ints = np.zeros(len(X), np.intp)
        self.counts = np.zeros(len(centres), np.intp)

    def assign(self, centres: Floats) -> int:
        labels = Neighbours(centres, Metric(1)).search(self._X, 1)[1][:, 0]
        differs = labels != self.labels
        self._stale[labels[differs]] = self._stale[self.labels[differs]] = True
        self.labels, self.counts = labels, np.bincount(labels, minlength=len(centres))
        return int(differs.sum())

    def middles(self, centres: Floats) -> Floats:
        members, moved = (
            np.split(np.argsort(self.labels), self.counts.cumsum()[:-1]),
            centres.copy(),
        )

        def median(cluster: int) -> None:
            columns, count = np.ascontiguousarray(self._X[members[cluster]].T), self.counts[cluster]
            columns.sort()  # NumPy's sort is vectorised, and beats its own median.
            moved[cluster] = (columns[:, (count - 1) // 2] + columns[:, count // 2]) / 2

        list(parallel_map(median, np.flatnonzero(self._stale & (self.counts > 0)).tolist()))
        self._stale[:] = False
        return moved


@kernel
def transfer(X: Floats, rows: Ints, new: Ints, labels: Ints, sums: Floats, counts: Ints) -> None:
    """Give ``rows`` their ``new`` labels, moving them between the sums. The label −1 has no sum."""
    for index in range(len(rows)):
        row = X[rows[index]]
        for cluster, sign in ((labels[rows[index]], -1), (new[index], 1)):
            if cluster >= 0:
                counts[cluster] += sign
                for feature in range(len(row)):
                    sums[cluster, feature] += sign * row[feature]
        labels[rows[index]] = new[index]


def _costs(X: Floats, centres: Floats, labels: Ints, power: float) -> Floats:
    costs = np.empty(len(X))
    run_blocks(
        lambda at: _measure(X[at], centres, labels[at], power, costs[at]), len(X), block_rows(X)
    )
    return costs


@kernel
def _measure(X: Floats, centres: Floats, labels: Ints, power: float, out: Floats) -> None:
    for row in range(len(X)):
        out[row] = total(X, row, centres, labels[row], power, np.inf)
