"""The one plan that says which images are held out together."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Bools, Ints

LEAST_VALIDATION = 100
"""With fewer images, a validation split says less than leaving out each training image in turn."""


def link_groups(*keys: Sequence[Hashable | None]) -> Ints:
    """Number the rows so that any two that share a key, directly or through others, are equal.

    Each argument holds one kind of key for every row; None links to nothing.
    """
    leader = list(range(len(keys[0])))

    def find(row: int) -> int:
        while leader[row] != row:
            leader[row] = leader[leader[row]]
            row = leader[row]
        return row

    for column in keys:
        first: dict[Hashable, int] = {}
        for row, key in enumerate(column):
            if key is not None:
                leader[find(row)] = find(first.setdefault(key, row))
    return np.unique([find(row) for row in range(len(leader))], return_inverse=True)[1]


@dataclass(frozen=True)
class FoldPlan:
    """For each training image: its group, the fold in which it is held out, and whether it counts.

    Groups are the independent units, by which intervals are computed. An image is ``judged`` when
    its class also stands outside its fold; otherwise no model could get it right.
    """

    groups: Ints
    folds: Ints
    judged: Bools
    by_validation: bool = False

    @classmethod
    def of(cls, truth: Ints, groups: Ints, is_validation: Bools) -> "FoldPlan":
        """Hold out each group in turn, or the validation split at once if it is large enough."""
        apart = is_validation & ~np.isin(groups, groups[~is_validation])
        classes = set(truth.tolist())
        if apart.sum() >= LEAST_VALIDATION and set(truth[apart]) == set(truth[~apart]) == classes:
            return cls(groups, np.where(apart, -1, groups), apart, by_validation=True)
        return cls(groups, groups, _has_other_fold(truth, groups))


def _has_other_fold(truth: Ints, folds: Ints) -> Bools:
    classes_of_folds = np.unique(np.column_stack([truth, folds]), axis=0)[:, 0]
    return np.bincount(classes_of_folds)[truth] > 1
