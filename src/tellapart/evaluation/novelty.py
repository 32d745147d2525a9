"""Telling unfamiliar images by their distance to the training images (Sun et al., ICML 2022)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Array, Bools, Floats, Ints
from tellapart.core.checks import check_count, check_floats, check_number, check_share
from tellapart.core.errors import TellapartError
from tellapart.evaluation.guarantees import conformal_threshold, needing
from tellapart.evaluation.intervals import group_numbers
from tellapart.numerics.close_pairs import largest

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

FALSE_ALARMS = 0.05
_PAIRS_AT_ONCE = 8_000_000
_FEWEST, _FOLDS, _OWN_GROUP = 4, 10, 3
_TINY = 1e-12


@dataclass(frozen=True)
class Novelty:
    """Flags a vector whose ``k``-th nearest reference, by angle, lies beyond ``threshold``.

    ``familiar`` holds that distance for held-out familiar images, of which a share of
    ``false_alarms`` lies beyond it. The threshold is None where they are too few to set one.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> novelty = Novelty.fit(rng.normal(size=(200, 8)) + 5)
    >>> novelty.flags([[5] * 8, [5, -5] * 4]).tolist()
    [False, True]
    """

    references: Floats
    k: int
    familiar: Floats
    false_alarms: float = FALSE_ALARMS
    threshold: float | None = None

    @classmethod
    def fit(
        cls,
        features: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        k: int = 1,
        false_alarms: float = FALSE_ALARMS,
        pooled: int = 1,
        judged: Bools | None = None,
    ) -> "Novelty":
        """Make the references, and measure each ``judged`` row against those of other groups.

        Each reference is the mean of at least ``pooled`` similar rows. With more than one, the
        result can be shipped without the features of any one image.
        """
        rows = unit_rows(features)
        check_count("pooled", pooled)
        check_count("k", k, 1, max(1, len(rows) // pooled))
        check_share("false_alarms", false_alarms)
        numbers = group_numbers(groups, len(rows))
        is_judged = np.ones(len(rows), bool) if judged is None else judged
        if pooled == 1:
            references = rows
            found = nearest(rows[is_judged], rows, k, (numbers[is_judged], numbers))[0][:, -1]
        else:
            products = rows @ rows.T - _OWN_GROUP * (numbers[:, None] == numbers).astype(np.float32)
            references = _means(rows, products, np.ones(len(rows), bool), pooled)
            found = np.empty(0)
            for held in (numbers % _FOLDS == fold for fold in range(_FOLDS)):
                if (held & is_judged).any() and not held.all():
                    others = _means(rows, products, ~held, pooled)
                    found = np.append(found, nearest(rows[held & is_judged], others, k)[0][:, -1])
        novelty = cls(references.astype(np.float16), k, np.sort(found[np.isfinite(found)]))
        return novelty.at_rate_if_possible(false_alarms)

    def at_rate_if_possible(self, false_alarms: float) -> "Novelty":
        """With too few familiar images for that share, take the least that they allow."""
        if len(self.familiar) < _FEWEST:
            return replace(self, false_alarms=false_alarms, threshold=None)
        return self.at_rate(max(false_alarms, 1 / (len(self.familiar) + 1)))

    def at_rate(self, false_alarms: float) -> "Novelty":
        """Return it with the threshold that flags that share of familiar images."""
        check_number("The share of familiar images to flag", false_alarms, 1e-9, 0.5)
        with needing(f"that only {100 * false_alarms:g}% of familiar images are flagged", "in all"):
            threshold = conformal_threshold(self.familiar, 1 - false_alarms)
        # Rounding alone must not make a training image unfamiliar.
        return replace(self, false_alarms=false_alarms, threshold=threshold + 1e-5)

    def distances(self, features: ArrayLike) -> Floats:
        """Return 1 − the cosine to each row's ``k``-th nearest reference."""
        return nearest(unit_rows(features), self._unit, self.k)[0][:, -1]

    def flags(self, features: ArrayLike) -> Bools:
        if self.threshold is None:
            return self.at_rate(self.false_alarms).flags(features)
        return self.distances(features) > self.threshold

    @cached_property
    def _unit(self) -> Floats:
        return unit_rows(self.references)

    def check(self, width: int) -> None:
        references = self.references.astype(np.float32, casting="safe")
        check_floats("references", references, len(references), width)
        check_count("k", self.k, 1, len(self.references))
        check_floats("familiar", self.familiar, len(self.familiar))
        check_number("false_alarms", self.false_alarms, 0, 1)
        if self.threshold is not None:
            check_number("threshold", self.threshold, -1, 3)

    def add_to(self, builder: "GraphBuilder", vector: str) -> str:
        """Add the flag, which is false without a threshold."""
        op = builder.op
        unit = op("Div", vector, op("Max", op("ReduceL2", vector), _TINY))
        cosines = op("MatMul", unit, self._unit.T)
        kth = op("ReduceMin", builder.largest(cosines, self.k), keepdims=0)
        return op("Less", kth, -2.0 if self.threshold is None else 1 - self.threshold)


def nearest(
    rows: Floats, references: Floats, count: int, groups: tuple[Ints, Ints] | None = None
) -> tuple[Floats, Ints]:
    """Return the distances and positions of each unit row's nearest unit references.

    With the ``groups`` of the rows and of the references, a row's own is infinitely far.
    """
    cosines, places = np.empty((len(rows), count)), np.empty((len(rows), count), np.intp)
    step = max(1, _PAIRS_AT_ONCE // len(references))
    for at in (slice(start, start + step) for start in range(0, len(rows), step)):
        # BLAS would start threads for one row, which the backbone's threads need.
        is_one = len(rows) == 1
        products = np.einsum("nd,md->nm", rows, references) if is_one else rows[at] @ references.T
        if groups is not None:
            products[groups[0][at, None] == groups[1]] = -np.inf
        cosines[at], places[at] = largest(products, count)
    return 1 - cosines, places


def _means(rows: Floats, products: Floats, used: Bools, size: int) -> Floats:
    """Part the used rows into sets of ``size`` near ones, and return those sets' directions."""
    free, sums = used.copy(), []
    # Rows that are far from the others choose first, or they would be left with each other.
    for row in np.argsort(products @ used.astype(np.float32)):
        if free[row]:
            free[row] = False
            others = np.flatnonzero(free)
            if len(others) >= 2 * size - 1:
                others = others[np.argpartition(-products[row, others], size - 1)[: size - 1]]
            free[others] = False
            sums.append(rows[row] + rows[others].sum(axis=0))
    return unit_rows(sums)


def unit_rows(features: ArrayLike) -> Array:
    rows = np.asarray(features, np.float32)
    if rows.ndim != 2 or not np.isfinite(rows).all():
        raise TellapartError("The features must be a table of finite numbers, a row per image.")
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), _TINY)
