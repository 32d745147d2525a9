"""Choosing a classifier's settings by k-fold validation."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.classifiers.base import Classifier, Folds, Grid, class_numbers
from tellapart.core.arrays import DTYPES, Array, Floats
from tellapart.core.errors import TellapartError


class TunedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Try a grid of settings on folds, and fit the one with the best held-out accuracy to all rows.

    Work is shared across the grid: one neighbour search serves every k, one decomposition every
    shrinkage, one warm-started path every penalty, one kernel matrix every C, and one run of
    boosting every number of trees. The earliest setting wins a tie; penalties go from strong to
    weak.

    Parameters
    ----------
    estimator : one of this package's classifiers
    grid : dict, optional
        The values to try for each setting. By default the estimator's ``default_grid``, in which
        None stands for a range that suits the data.
    cv : int, splitter or iterable of splits, default=5
        As in scikit-learn; a number means that many shuffled, stratified folds.

    Attributes
    ----------
    best_params_ : dict
    best_score_ : float
        The winner's held-out accuracy. Having won, it is a little optimistic.
    best_estimator_ : estimator
    results_ : list of (dict, float)
        Each setting that was tried, with its held-out accuracy.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from tellapart.classifiers import KNNClassifier
    >>> grid = {"n_neighbors": [3, 30, 300]}
    >>> TunedClassifier(KNNClassifier(), grid).fit(*load_digits(return_X_y=True)).best_params_
    {'n_neighbors': 3}
    """

    def __init__(self, estimator: Classifier, grid: Grid | None = None, *, cv: Any = 5) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Choose the settings, and fit. The rows of one of the ``groups`` share a fold."""
        if not isinstance(self.estimator, Classifier):
            raise TellapartError(
                f"{type(self.estimator).__name__} is not one of tellapart's classifiers. Tune it "
                "with scikit-learn's GridSearchCV."
            )
        rows, labels = validate_data(self, X, y, dtype=DTYPES)
        self.classes_, truth = class_numbers(labels)
        splits = list(self._splitter(truth, groups).split(rows, truth, groups))
        expected = np.concatenate([truth[held_out] for _, held_out in splits])
        grid = self.estimator.default_grid if self.grid is None else self.grid
        self.results_: list[tuple[dict[str, Any], float]] = []
        self.best_score_ = -1.0
        for trial in self.estimator.trials(Folds(rows, truth, self.classes_, splits), grid):
            accuracy = float(np.mean(trial.scores.argmax(axis=1) == expected))
            self.results_.append((trial.settings, accuracy))
            if accuracy > self.best_score_:
                best, self.best_score_ = trial, accuracy
        self.best_params_ = best.settings
        self.best_estimator_: Classifier = self.estimator.refitted(best, rows, labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self._ask("predict", X)

    @available_if(lambda self: hasattr(self._current, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        return self._ask("predict_proba", X)

    @available_if(lambda self: hasattr(self._current, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: ArrayLike) -> Floats:
        return self._ask("decision_function", X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _current(self) -> Classifier:
        return self.best_estimator_ if hasattr(self, "best_estimator_") else self.estimator

    def _ask(self, method: str, X: ArrayLike) -> Array:
        check_is_fitted(self, "best_estimator_")
        rows = validate_data(self, X, dtype=DTYPES, reset=False)
        return getattr(self.best_estimator_, method)(rows)

    def _splitter(self, truth: Array, groups: ArrayLike | None) -> Any:
        if isinstance(self.cv, Integral):
            kind = StratifiedKFold if groups is None else StratifiedGroupKFold
            return kind(self.cv, shuffle=True, random_state=0)
        return check_cv(self.cv, truth, classifier=True)
