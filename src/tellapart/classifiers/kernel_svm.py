"""A kernel support vector machine, solved by scikit-learn's SVC."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import SVC

from tellapart.classifiers.base import Classifier, Folds, Grid, Trial, as_decision
from tellapart.classifiers.kernels import KERNELS, KernelHead, KernelName, duel, gram, usual_gamma
from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_positive
from tellapart.core.errors import TellapartError
from tellapart.core.threads import parallel_map

MOST_ROWS = 20_000


class KernelSVM(Classifier):
    """A support vector machine for each pair of classes, with a kernel. It takes up to 20,000 rows.

    Parameters
    ----------
    kernel : {"rbf", "intersection", "chi2", "additive_chi2", "hellinger"}, default="rbf"
        See `kernel_matrix`. All but "rbf" are for histograms, and refuse negative values.
    C : float, default=10
        The cost of a margin violation.
    gamma : float, optional
        Of "rbf" and "chi2". By default one over the mean distance between training rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray
        The training rows that are support vectors.
    gamma_ : float

    Examples
    --------
    >>> KernelSVM().fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).predict([[0.9, 0.1]])
    array([1])
    """

    default_grid: ClassVar[Grid] = {"C": None}
    _shared = ("C",)
    head_: KernelHead

    def __init__(
        self, kernel: KernelName = "rbf", *, C: float = 10.0, gamma: float | None = None
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's wins, with the margins as a tie-break; for two, the difference."""
        return as_decision(self._scores(X))

    def check_settings(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_positive("C", self.C)
        if self.gamma is not None:
            check_positive("gamma", self.gamma)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.kernel != "rbf"
        return tags

    def _gram(self, X: Array) -> tuple[Floats, float]:
        check_row_count(len(X))
        gamma = self.gamma or usual_gamma(X, self.kernel)
        return gram(X, X, self.kernel, gamma), gamma

    def _fit(self, X: Array, truth: Ints) -> None:
        self._finish(X, truth, *self._gram(X))

    def _finish(self, X: Array, truth: Ints, similarities: Floats, gamma: float) -> None:
        self.support_, dual, intercepts = _solve(similarities, truth, len(self.classes_), self.C)
        vectors, self.gamma_ = X[self.support_].astype(np.result_type(X, np.float32)), gamma
        self.head_ = KernelHead(vectors, truth[self.support_], dual, intercepts, self.kernel, gamma)

    def _path(self, folds: Folds, C: Sequence[float] | None) -> Iterator[Trial]:
        whole, gamma = self._gram(folds.X)
        spread = float(whole.diagonal().mean() - whole.mean())
        usual = [float(f"{c / max(spread, 1e-12):.2g}") for c in (0.3, 1, 3, 10, 100)]

        def held_out_scores(cost: float, split: tuple[Ints, Ints]) -> Floats:
            training, held_out = split
            own = whole[np.ix_(training, training)]
            support, *rest = _solve(own, folds.truth[training], folds.class_count, cost)
            support = training[support]
            return duel(whole[np.ix_(held_out, support)], folds.truth[support], *rest)

        refit = partial(
            KernelSVM._finish, X=folds.X, truth=folds.truth, similarities=whole, gamma=gamma
        )
        # Each running fold holds a copy of most of the matrix.
        each = parallel_map if whole.nbytes < 2e8 else map
        for cost in usual if C is None else C:
            scores = list(each(partial(held_out_scores, cost), folds.splits))
            yield Trial({"C": cost}, np.concatenate(scores), refit)


def check_row_count(count: int) -> None:
    if count > MOST_ROWS:
        raise TellapartError(
            f"A kernel SVM takes up to {MOST_ROWS:,} samples, and there are {count:,}. Use a "
            "linear one, whose cost grows only in step with the data."
        )


def _solve(
    similarities: Floats, truth: Ints, class_count: int, cost: float
) -> tuple[Ints, Floats, Floats]:
    """Return the support rows, and the coefficients and intercepts as `duel` takes them."""
    present = np.unique(truth)
    is_present = np.isin(np.arange(class_count), present) * 1.0
    intercepts = is_present[:, None] - is_present  # A class that a fold lacks loses every duel.
    if len(present) == 1:
        return np.zeros(1, np.intp), np.zeros((1, class_count)), intercepts
    svc = SVC(C=cost, kernel="precomputed").fit(similarities, truth)
    dual = np.zeros((len(svc.support_), class_count))
    # LIBSVM lists a vector's rivals in order, leaving out its own class.
    for own in present:
        vectors = np.flatnonzero(truth[svc.support_] == own)
        dual[np.ix_(vectors, present[present != own])] = np.abs(svc.dual_coef_[:, vectors].T)
    first, second = (present[side] for side in np.triu_indices(len(present), 1))
    # With two classes, scikit-learn turns the sign to favour the second.
    intercepts[first, second] = svc.intercept_ * (-1 if len(present) == 2 else 1)
    intercepts[second, first] = -intercepts[first, second]
    return svc.support_, dual, intercepts
