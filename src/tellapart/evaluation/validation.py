"""Cross-validation by groups, for any scikit-learn classifier."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import BaseCrossValidator, check_cv, cross_val_predict
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_count
from tellapart.core.errors import TellapartError
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.growth import Growth, growth
from tellapart.evaluation.intervals import group_numbers


class GroupedKFold(BaseCrossValidator):  # type: ignore[misc]
    """Stratified folds that keep each group whole. Without groups, each row is its own.

    Examples
    --------
    >>> splits = GroupedKFold(2).split(range(6), list("aaaabb"), [1, 1, 2, 2, 3, 4])
    >>> [len(held_out) for _, held_out in splits]
    [3, 3]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, n_splits: int = 5, *, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any, y: Any, groups: Any) -> Iterator[Ints]:
        if y is None:
            raise TellapartError("Stratified folds need the labels.")
        truth = np.unique(y, return_inverse=True)[1]
        numbers = group_numbers(groups, len(truth))
        check_count("The number of folds", self.n_splits, 2, int(numbers.max()) + 1)
        rng = np.random.default_rng(self.random_state)
        folds = FoldPlan.by_groups(truth, numbers).dealt(truth, self.n_splits, rng).folds
        return (np.flatnonzero(folds == fold) for fold in range(self.n_splits))


class FoldAverage(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fit a classifier in each fold, and average the probabilities of those models.

    Parameters
    ----------
    estimator : a classifier with ``predict_proba``
    cv : int, splitter or iterable of splits, default=5
        A number stands for `GroupedKFold`.

    Attributes
    ----------
    estimators_ : list
    out_of_fold_ : ndarray of shape (n_samples, n_classes)
        Each row's probabilities from the models that held it out; NaN if none did. They measure one
        fold's model. The average has seen every row, and needs other data to be measured.
    """

    def __init__(self, estimator: Any, cv: Any = 5) -> None:
        self.estimator = estimator
        self.cv = cv

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        labels = np.asarray(y)
        self.classes_: Array = np.unique(labels)
        splitter = (
            GroupedKFold(int(self.cv)) if isinstance(self.cv, Integral) else check_cv(self.cv)
        )
        totals, turns = np.zeros((len(labels), len(self.classes_))), np.zeros((len(labels), 1))
        self.estimators_ = []
        for training, held_out in splitter.split(X, labels, groups):
            fitted = clone(self.estimator).fit(_safe_indexing(X, training), labels[training])
            self.estimators_.append(fitted)
            totals[held_out] += self._probabilities(fitted, _safe_indexing(X, held_out))
            turns[held_out] += 1
        self.out_of_fold_ = totals / np.where(turns, turns, np.nan)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.mean([self._probabilities(one, X) for one in self.estimators_], axis=0)

    def predict(self, X: Any) -> Array:
        columns = self.predict_proba(X).argmax(axis=1)
        return self.classes_[columns]

    def _probabilities(self, fitted: Any, X: Any) -> Floats:
        own = fitted.predict_proba(X)
        whole = np.zeros((len(own), len(self.classes_)))
        whole[:, np.searchsorted(self.classes_, fitted.classes_)] = own
        return whole


def learning_curve(
    estimator: Any, X: Any, y: ArrayLike, groups: ArrayLike | None = None
) -> Growth | None:
    """Cross-validate on ever more of the groups. Return None if they are too few to halve."""
    labels = np.asarray(y)
    numbers = group_numbers(groups, len(labels))

    def right(rows: Ints, own: Ints) -> Array:
        folds = GroupedKFold(min(5, len(np.unique(own))))
        part = _safe_indexing(X, rows)
        return (
            cross_val_predict(estimator, part, labels[rows], groups=own, cv=folds) == labels[rows]
        )

    return growth(right, np.unique(labels, return_inverse=True)[1], numbers)
