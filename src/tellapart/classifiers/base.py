"""What the classifiers share: scikit-learn's contract, and trying a grid of settings on folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.classifiers.head import Head
from tellapart.core.arrays import DTYPES, Array, Floats, Ints
from tellapart.core.errors import TellapartError

Grid = Mapping[str, Sequence[Any] | None]
"""The values to try for each setting; None stands for a range that suits the data."""


class Folds(NamedTuple):
    """Rows with their class numbers, and (training rows, held-out rows) for each split."""

    X: Array
    truth: Ints
    classes: Array
    splits: Sequence[tuple[Ints, Ints]]

    @property
    def class_count(self) -> int:
        return len(self.classes)


class Trial(NamedTuple):
    """The head's scores for each split's held-out rows in turn, under ``settings``.

    ``refit``, if given, fits an estimator with those settings to all rows, from work already done.
    """

    settings: dict[str, Any]
    scores: Floats
    refit: Callable[[Any], None] | None = None


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of vectors whose fitted state is one head."""

    default_grid: ClassVar[Grid]
    _shared: ClassVar[tuple[str, ...]]
    """The settings whose values `_path` tries with shared work."""

    head_: Head
    classes_: Array

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to rows X (n_samples, n_features) with labels y."""
        self._fit(*self._encode(X, y))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Return the label of each row."""
        scores = self._scores(X)
        return self.classes_[scores.argmax(axis=1)]

    def check_settings(self) -> None:
        """Raise `TellapartError` if a setting is unusable, whatever the data."""
        raise NotImplementedError

    def trials(self, folds: Folds, grid: Grid) -> Iterator[Trial]:
        """Yield the held-out scores of each combination in ``grid``."""
        self.check_grid(grid)
        shared = {name: grid.get(name, [getattr(self, name)]) for name in self._shared}
        for fixed in ParameterGrid({name: grid[name] for name in grid if name not in shared}):
            for trial in clone(self).set_params(**fixed)._path(folds, **shared):
                settings = fixed | trial.settings
                yield trial._replace(settings={name: settings[name] for name in grid})

    def check_grid(self, grid: Grid) -> None:
        for name, values in grid.items():
            if values is None and self.default_grid.get(name, ()) is None:
                continue
            if values is None or np.ndim(values) != 1 or not len(values):
                raise TellapartError(f"The grid needs a list of values for {name}, not {values!r}.")
            for value in values:
                clone(self).set_params(**{name: value}).check_settings()
        self.check_settings()

    def refitted(self, trial: Trial, X: Any, y: ArrayLike) -> Self:
        """Return a copy with the trial's settings, fitted to all rows that it was tried on."""
        copy = clone(self).set_params(**trial.settings)
        if trial.refit is None:
            return copy.fit(X, y)
        copy._encode(X, y)
        trial.refit(copy)
        return copy

    def _fit(self, X: Array, truth: Ints) -> None:
        raise NotImplementedError

    def _path(self, folds: Folds, *args: Any, **values: Any) -> Iterator[Trial]:
        raise NotImplementedError

    def _encode(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Ints]:
        self.check_settings()
        rows, labels = validate_data(self, X, y, dtype=DTYPES)
        self.classes_, truth = class_numbers(labels)
        return rows, truth

    def _rows(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "head_")
        return validate_data(self, X, dtype=DTYPES, reset=False)

    def _scores(self, X: ArrayLike) -> Floats:
        rows = self._rows(X)
        return self.head_(rows)


def class_numbers(labels: Array) -> tuple[Array, Ints]:
    """Return the sorted classes, and each label's position among them."""
    check_classification_targets(labels)
    classes, truth = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise TellapartError(f"There is only one class, {classes[0]}; telling apart takes two.")
    return classes, truth


def as_decision(scores: Floats) -> Floats:
    """Return scores as scikit-learn has them: for two classes, the second minus the first."""
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores
