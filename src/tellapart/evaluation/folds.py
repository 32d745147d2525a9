"""The one plan that says which images are held out together."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tellapart.core.arrays import Bools, Ints
from tellapart.evaluation.held_out import Origin
from tellapart.numerics.axes import spread_sample

LEAST_VALIDATION = 100
"""With fewer images, a validation split says less than leaving out each training image in turn."""
_MOST_DRAWN = 2000
_MOST_SCORES, _JUDGED = 5_000_000, (10_000, 200_000)


def link_groups(*keys: Sequence[Hashable | None], pairs: Iterable[Sequence[int]] = ()) -> Ints:
    """Number the rows so that any two that share a key, directly or through others, are equal.

    Each argument holds one kind of key for every row; None links to nothing. ``pairs`` of rows are
    linked too.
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
    for row, other in pairs:
        leader[find(row)] = find(other)
    return np.unique([find(row) for row in range(len(leader))], return_inverse=True)[1]


def members_of(folds: Ints) -> list[Ints]:
    """Return the rows of each fold, or group, that has more than one."""
    order = np.argsort(folds, kind="stable")
    _, starts, sizes = np.unique(folds[order], return_index=True, return_counts=True)
    return [
        order[start : start + size] for start, size in zip(starts, sizes, strict=True) if size > 1
    ]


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
    is_drawn: bool = False
    """Whether the validation split was drawn from the training images, and not supplied."""
    trained_on: tuple[Ints, ...] | None = None
    """Each fold's training rows, where those are not simply all others."""
    is_sampled: bool = False
    """Whether only a random sample of the images that could be judged is."""

    @classmethod
    def by_groups(cls, truth: Ints, groups: Ints) -> "FoldPlan":
        """Hold out each group in turn."""
        groups = np.unique(groups, return_inverse=True)[1]
        return cls(groups, groups, _has_other_fold(truth, groups))

    @classmethod
    def of_splits(
        cls, truth: Ints, groups: Ints, splits: Iterable[tuple[Ints, Ints]]
    ) -> "FoldPlan":
        """Follow a splitter. An image counts the first time that it is held out.

        Training rows that share a group with a held-out one are dropped from that fold.
        """
        folds, trained_on = np.full(len(truth), -1), list[Ints]()
        for training, held in splits:
            training = training[~np.isin(groups[training], groups[held])]
            held = held[(folds[held] < 0) & np.isin(truth[held], truth[training])]
            if len(held):
                folds[held] = len(trained_on)
                trained_on.append(training)
        return cls(groups, folds, folds >= 0, trained_on=tuple(trained_on))

    @classmethod
    def of(cls, truth: Ints, groups: Ints, is_validation: Bools) -> "FoldPlan":
        """Hold out each group in turn, or the validation split at once if it is large enough."""
        apart = _unrelated(is_validation, groups)
        classes = set(truth.tolist())
        if apart.sum() >= LEAST_VALIDATION and set(truth[apart]) == set(truth[~apart]) == classes:
            return cls(groups, np.where(apart, -1, groups), apart, by_validation=True)
        return cls.by_groups(truth, groups)

    @classmethod
    def single(
        cls, truth: Ints, groups: Ints, is_validation: Bools, rng: np.random.Generator
    ) -> "FoldPlan":
        """Hold out one part, for methods too costly to fit again and again.

        That is the validation split, however small, or else about a fifth of the groups, with up to
        about 2,000 images.
        """

        def learnable(apart: Bools) -> Bools:
            return apart & ~np.isin(groups, groups[apart & ~np.isin(truth, truth[~apart])])

        apart = learnable(_unrelated(is_validation, groups))
        if is_drawn := not apart.any():
            count = max(5, round(len(truth) / _MOST_DRAWN))
            folds = cls(groups, groups, apart).dealt(truth, count, rng).folds
            parts = (learnable(folds == fold) for fold in range(5))
            apart = min(
                parts,
                key=lambda part: abs(part.sum() - len(truth) / count) if part.any() else np.inf,
            )
        return cls(
            groups, np.where(apart, -1, groups), apart, by_validation=True, is_drawn=is_drawn
        )

    @property
    def origin(self) -> Origin:
        return (
            "held-out" if self.is_drawn else "validation" if self.by_validation else "out-of-fold"
        )

    def dealt(self, truth: Ints, count: int, rng: np.random.Generator) -> "FoldPlan":
        """Deal the groups round ``count`` folds: class by class, and the large ones first."""
        pairs, tallies = np.unique(
            np.column_stack([self.groups, truth]), axis=0, return_counts=True
        )
        sizes = np.bincount(self.groups)
        commonest = np.empty(len(sizes), np.intp)
        rising = np.argsort(tallies, kind="stable")
        commonest[pairs[rising, 0]] = pairs[rising, 1]
        turns = np.lexsort((rng.random(len(sizes)), -sizes, commonest)).argsort()
        folds = (turns % count)[self.groups]
        return FoldPlan(self.groups, folds, _has_other_fold(truth, folds))

    def first_part(self) -> "FoldPlan":
        """Hold out only the first fold, or about 2,000 of its images, for a costly method."""
        if self.by_validation:
            return self
        apart = self.judged & (self.folds == self.folds[self.judged].min(initial=len(self.folds)))
        groups = np.unique(self.groups[apart])
        most = max(1, len(groups) * _MOST_DRAWN // max(1, int(apart.sum())))
        apart &= np.isin(self.groups, spread_sample(groups, most))
        folds = np.where(np.isin(self.groups, self.groups[apart]), -1, self.groups)
        return FoldPlan(self.groups, folds, apart, by_validation=True, is_drawn=True)

    def sampled(self, class_count: int) -> "FoldPlan":
        """Judge only as many images as memory should hold scores for."""
        most, rows = np.clip(_MOST_SCORES // class_count, *_JUDGED), np.flatnonzero(self.judged)
        if len(rows) <= most:
            return self
        judged = np.zeros_like(self.judged)
        judged[spread_sample(rows, int(most))] = True
        return replace(self, judged=judged, is_sampled=True)

    def splits(self) -> list[tuple[Ints, Ints]]:
        """Return the training rows and the judged rows of each fold that has any."""
        return [
            (
                self.trained_on[fold] if self.trained_on else np.flatnonzero(self.folds != fold),
                np.flatnonzero((self.folds == fold) & self.judged),
            )
            for fold in np.unique(self.folds[self.judged])
        ]

    def left_out(self) -> tuple[list[Ints], Ints | None]:
        """Return the rows that each fit goes without, unless that is a single row.

        Where those sets overlap, also return the number of the one that scores each row.
        """
        if self.trained_on is None:
            return members_of(self.folds) if self.judged.any() else [], None
        every = np.arange(len(self.folds))
        return [np.setdiff1d(every, rows) for rows in self.trained_on], self.folds


def _unrelated(is_validation: Bools, groups: Ints) -> Bools:
    return is_validation & ~np.isin(groups, groups[~is_validation])


def _has_other_fold(truth: Ints, folds: Ints) -> Bools:
    classes_of_folds = np.unique(np.column_stack([truth, folds]), axis=0)[:, 0]
    return np.bincount(classes_of_folds)[truth] > 1
