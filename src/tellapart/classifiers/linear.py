"""One linear classifier for every loss and penalty."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.classifiers.base import (
    Classifier,
    Folds,
    Grid,
    Trial,
    as_decision,
    class_numbers,
)
from tellapart.classifiers.design import Design, Penalty, Scaling
from tellapart.classifiers.full_batch import FullBatch
from tellapart.classifiers.head import LinearHead
from tellapart.classifiers.losses import LOSSES, LossName
from tellapart.classifiers.mini_batch import Descent, MiniBatch, loss_at_zero, safe_rate
from tellapart.classifiers.penalty_path import walk
from tellapart.classifiers.templates import as_pictures
from tellapart.classifiers.weighting import row_weights
from tellapart.core.arrays import DTYPES, Array, Floats, Pixels
from tellapart.core.checks import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_positive,
)
from tellapart.core.errors import TellapartError
from tellapart.core.threads import map_blocks
from tellapart.numerics.moments import Moments, block_rows

_SMALL = 100_000
"""Up to this many values, float64 costs no more than float32."""


class LinearClassifier(Classifier):
    """Score the classes by xWᵀ + b, with W and b minimising the mean loss plus alpha·R(W).

    There is a row of W for every class, even with two.

    Parameters
    ----------
    loss : {"softmax", "hinge", "squared_hinge", "one_vs_rest", "binary_cross_entropy"}
        Softmax by default. The hinges are Weston and Watkins's multiclass SVM; "one_vs_rest" is a
        squared hinge for each class against all others. "binary_cross_entropy" also takes y as an
        (n_samples, n_classes) table of 0 and 1, for labels that can occur together.
    alpha : float, default=0.001
        The penalty's strength. `TunedClassifier` chooses it by validation.
    penalty : {"l2", "l1", "elasticnet"}, default="l2"
        R is ΣW², Σ|W| or Σ(beta·W² + |W|). The bias is free.
    beta : float, default=1
    standardize : bool, default=True
        Penalise the weights of features scaled to unit variance. ``coef_`` is always in X's units.
    class_weight : "balanced" or dict, optional
        Multiplies ``sample_weight``. The mean loss is weighted.
    solver : {"lbfgs", "sgd"}, default="lbfgs"
        All rows at once, or mini-batch gradient descent. `partial_fit` always descends.
    tol : float, default=1e-4
        L-BFGS stops when five steps gain less than this share of the objective.
    max_iter : int, default=1000
        The most steps of L-BFGS.
    epochs, batch_size, momentum : default=20, 128, 0.9
        Of the descent.
    learning_rate : float, optional
        The first step size of the descent. By default, one that is stable for the data.
    decay : bool, default=True
        Lower the rate to zero along a cosine in `fit`, and with the root of the step count in
        `partial_fit`.
    random_state : int, RandomState or None, default=0
        Shuffles the rows of the descent.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features)
    intercept_ : ndarray of shape (n_classes,)
    objective_ : float
        The mean loss plus the penalty. For a descent, the loss is the mean over its last pass.
    n_iter_ : int
        Steps taken.

    Examples
    --------
    >>> svm = LinearClassifier("hinge").fit([[0, 1], [1, 0], [1, 2], [2, 1]], ["a", "b", "a", "b"])
    >>> svm.predict([[5, 0]])
    array(['b'], dtype='<U1')
    """

    default_grid: ClassVar[Grid] = {"alpha": None}
    _shared = ("alpha",)
    head_: LinearHead

    def __init__(
        self,
        loss: LossName = "softmax",
        *,
        alpha: float = 1e-3,
        penalty: str = "l2",
        beta: float = 1.0,
        standardize: bool = True,
        class_weight: str | Mapping[Any, float] | None = None,
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 1000,
        epochs: int = 20,
        batch_size: int = 128,
        momentum: float = 0.9,
        learning_rate: float | None = None,
        decay: bool = True,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.loss = loss
        self.alpha = alpha
        self.penalty = penalty
        self.beta = beta
        self.standardize = standardize
        self.class_weight = class_weight
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.epochs = epochs
        self.batch_size = batch_size
        self.momentum = momentum
        self.learning_rate = learning_rate
        self.decay = decay
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X (n_samples, n_features) with labels y."""
        rows, labels = self._encode(X, y)
        weights = row_weights(labels, self.classes_, self.class_weight, sample_weight)
        if self.solver == "sgd":
            self._descend(rows, labels, weights, len(self.classes_), self.epochs)
        else:
            solver = self._full_batch(rows, labels, weights, len(self.classes_))
            self._finish(solver, weights, solver.zeros())
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Descend once over a part of the data, going on from any earlier fit.

        The first call needs all ``classes``. Each part should mix them. If a call fails, the model
        stays as it was.
        """
        self.check_settings()
        is_first = not hasattr(self, "head_")
        if self.class_weight == "balanced":
            raise TellapartError(
                "One part cannot tell what is balanced. Give class_weight as a dict."
            )
        rows, labels = self._validate(X, y, reset=is_first)
        if labels.ndim == 2:
            known = np.arange(labels.shape[1])
        elif classes is None and is_first:
            raise TellapartError("classes must be passed on the first call to partial_fit.")
        else:
            known = self.classes_ if classes is None else class_numbers(np.asarray(classes))[0]
        if not is_first and not np.array_equal(known, self.classes_):
            raise TellapartError(f"The classes were {self.classes_}, and now they are {known}.")
        if labels.ndim == 1:
            if len(unknown := np.setdiff1d(labels, known)):
                raise TellapartError(f"The labels {unknown} are not among the classes {known}.")
            labels = np.searchsorted(known, labels)
        weights = row_weights(labels, known, self.class_weight, sample_weight)
        self._descend(rows, labels, weights, len(known), None)
        self.classes_, self._is_multilabel = known, labels.ndim == 2
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the scores (n_samples, n_classes); for two classes, the second minus the first."""
        scores = self._scores(X)
        return scores if self._is_multilabel else as_decision(scores)

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's label or, if fitted to a table of labels, such a table."""
        scores = self._scores(X)
        return (scores > 0).astype(int) if self._is_multilabel else self.classes_[scores.argmax(1)]

    @available_if(lambda self: self.loss in ("softmax", "binary_cross_entropy"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return probabilities. With one label a row, they sum to 1."""
        scores = self._scores(X)
        if self._is_multilabel:
            return expit(scores)
        return softmax(scores if self.loss == "softmax" else -np.logaddexp(0, -scores), axis=1)

    def templates(self, shape: Sequence[int]) -> Pixels:
        """Return each class's weights as an 8-bit picture of that shape, mid-grey for zero."""
        check_is_fitted(self, "head_")
        return as_pictures(self.coef_, shape)

    def check_settings(self) -> None:
        check_choice("loss", self.loss, LOSSES)
        check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet"))
        check_choice("solver", self.solver, ("lbfgs", "sgd"))
        for name in ("alpha", "beta", "tol"):
            check_number(name, getattr(self, name))
        for name in ("max_iter", "epochs", "batch_size"):
            check_count(name, getattr(self, name))
        for name in ("standardize", "decay"):
            check_flag(name, getattr(self, name))
        check_number("momentum", self.momentum, 0, 0.999)
        if self.learning_rate is not None:
            check_positive("learning_rate", self.learning_rate)
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, ("balanced", None))

    def _validate(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> tuple[Array, Array]:
        if self.loss == "binary_cross_entropy" and y is not None and np.asarray(y).shape[1:] > (1,):
            rows, table = validate_data(self, X, y, dtype=DTYPES, reset=reset, multi_output=True)
            if not np.isin(check_array(table), (0, 1)).all():
                raise TellapartError("A table of labels may hold only 0 and 1.")
            return rows, table
        return validate_data(self, X, y, dtype=DTYPES, reset=reset)

    def _encode(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        self.check_settings()
        self.__dict__.pop("head_", None)
        rows, labels = self._validate(X, y, reset=True)
        self._is_multilabel = labels.ndim == 2
        if self._is_multilabel:
            self.classes_ = np.arange(labels.shape[1])
        else:
            self.classes_, labels = class_numbers(labels)
        return rows, labels

    def _scores(self, X: ArrayLike) -> Floats:
        rows = self._rows(X)
        parts = map_blocks(lambda at: rows[at] @ self.coef_.T, len(rows), block_rows(rows))
        return np.concatenate(list(parts)) + self.intercept_

    def _penalty(self, alpha: float) -> Penalty:
        l2 = {"l2": 1, "l1": 0, "elasticnet": self.beta}[self.penalty]
        return Penalty(float(alpha * (self.penalty != "l2")), float(alpha * l2))

    def _keep(self, head: LinearHead, moments: Moments, objective: float, steps: int) -> None:
        if self.loss in ("softmax", "hinge", "squared_hinge"):  # These see only differences.
            head = LinearHead(head.weights, head.bias - head.bias.mean())
        self.head_, self.coef_, self.intercept_ = head, head.weights, head.bias
        self._moments, self.objective_, self.n_iter_ = moments, objective, steps

    def _full_batch(self, X: Array, labels: Array, weights: Floats, class_count: int) -> FullBatch:
        precise = X.size <= _SMALL or self.tol < 1e-6
        only_l2 = self.penalty == "l2"
        design = Design(X, weights, standardize=self.standardize, only_l2=only_l2, precise=precise)
        return FullBatch(design, labels, class_count, self.loss, self.max_iter)

    def _finish(self, solver: FullBatch, weights: Floats, start: Floats) -> None:
        shares, penalty = weights[None] / weights.sum(), self._penalty(self.alpha)
        [(theta, steps, has_converged)] = solver.solve(shares, penalty, [start], self.tol)
        if not has_converged:
            message = f"L-BFGS was still gaining after max_iter={self.max_iter} steps."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        objective = float(solver.mean_losses(shares, [theta])[0]) + penalty(theta)
        self._keep(solver.design.head(theta), solver.design.moments, objective, steps)
        self._velocity: Floats | float = 0.0

    def _descend(
        self, X: Array, labels: Array, weights: Floats, class_count: int, epochs: int | None
    ) -> None:
        """Descend for some epochs from zero or, with None, once from where the model stands."""
        goes_on, moments = epochs is None and hasattr(self, "head_"), Moments.of(X, weights)
        moments = self._moments.joined(moments) if goes_on else moments
        scaling = Scaling.of(moments, self.standardize)
        zeros = np.zeros((class_count, X.shape[1] + 1), np.result_type(X, np.float32))
        state = Descent(zeros, zeros)
        if goes_on:
            # The weights keep their meaning in deviations, which settle as parts are added.
            theta = Scaling.of(self._moments, self.standardize).theta(self.head_)
            state = Descent(theta.astype(zeros.dtype), zeros + self._velocity, self.n_iter_)
        rate = self.learning_rate or (1 - self.momentum) ** 0.5 * safe_rate(
            self.loss, class_count, X, scaling, self.batch_size
        )
        planned = epochs and epochs * -(-len(X) // self.batch_size)
        penalty, random = self._penalty(self.alpha), check_random_state(self.random_state)
        plan = MiniBatch(
            self.loss, penalty, rate, self.momentum, self.batch_size, self.decay, planned
        )
        for _ in range(epochs or 1):
            state, loss = plan.epoch(state, X, labels, weights, scaling, random.permutation(len(X)))
        if epochs and self.learning_rate and loss > 2 * loss_at_zero(self.loss, class_count):
            raise plan.divergence()
        self._keep(scaling.head(state.theta), moments, loss + penalty(state.theta), state.steps)
        self._velocity = state.velocity

    def _path(self, folds: Folds, alpha: Sequence[float] | None) -> Iterator[Trial]:
        """The folds are solved in full batches, and ten times more roughly than the final fit."""
        weights = row_weights(folds.truth, folds.classes, self.class_weight, None)
        solver = self._full_batch(folds.X, folds.truth, weights, folds.class_count)
        for value, scores, start in walk(
            solver, folds, weights, self._penalty, alpha, 10 * self.tol
        ):
            refit = partial(LinearClassifier._finish, solver=solver, weights=weights, start=start)
            yield Trial({"alpha": value}, scores, refit if self.solver == "lbfgs" else None)
