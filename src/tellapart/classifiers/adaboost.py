"""AdaBoost with shallow trees, fitted by scikit-learn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from tellapart.classifiers.base import Classifier, Folds, Grid, Trial, as_decision
from tellapart.classifiers.trees import MOST_DEPTH, TreesHead
from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_choice, check_count
from tellapart.core.threads import parallel_map


class AdaBoost(Classifier):
    """A weighted vote of trees, each fitted with more weight on earlier mistakes (SAMME).

    Parameters
    ----------
    n_estimators : int, default=200
        The most trees. Boosting ends early at a tree that makes no mistake.
    max_depth : int, default=3
        1 gives stumps.
    max_features : {"sqrt", "all"}, default="sqrt"
        How many features, drawn at random, compete for each split.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    References
    ----------
    Zhu, Zou, Rosset and Hastie, "Multi-class AdaBoost", Statistics and Its Interface, 2009.

    Examples
    --------
    >>> AdaBoost().fit([[0], [1], [2], [3]], [0, 1, 1, 0]).predict([[1.4]])
    array([1])
    """

    default_grid: ClassVar[Grid] = {"max_depth": (2, 6), "n_estimators": (25, 50, 100, 200)}
    _shared = ("n_estimators",)
    head_: TreesHead

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        max_depth: int = 3,
        max_features: str = "sqrt",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.max_features = max_features
        self.random_state = random_state

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return each class's share of the weighted votes; for two classes, the difference."""
        return as_decision(self._scores(X))

    def check_settings(self) -> None:
        check_count("n_estimators", self.n_estimators)
        check_count("max_depth", self.max_depth, 1, MOST_DEPTH)
        check_choice("max_features", self.max_features, ("sqrt", "all"))

    def _fit(self, X: Array, truth: Ints) -> None:
        self.head_ = self._boost(X, truth, len(self.classes_), self.n_estimators)

    def _path(self, folds: Folds, n_estimators: Sequence[int]) -> Iterator[Trial]:
        def held_out_scores(split: tuple[Ints, Ints]) -> list[Floats]:
            training, held_out = split
            rows, truth = folds.X[training], folds.truth[training]
            head = self._boost(rows, truth, folds.class_count, max(n_estimators))
            shorter = (
                replace(head, roots=head.roots[:n], weights=head.weights[:n]) for n in n_estimators
            )
            return [first(folds.X[held_out]) for first in shorter]

        parts = zip(*parallel_map(held_out_scores, folds.splits), strict=True)
        for count, scores in zip(n_estimators, parts, strict=True):
            yield Trial({"n_estimators": count}, np.concatenate(scores))

    def _boost(self, X: Array, truth: Ints, class_count: int, rounds: int) -> TreesHead:
        rows = np.asfortranarray(
            X, np.float32
        )  # Trees read by column, and would convert each time.
        features = None if self.max_features == "all" else self.max_features
        weak = DecisionTreeClassifier(max_depth=self.max_depth, max_features=features)
        boost = AdaBoostClassifier(weak, n_estimators=rounds, random_state=self.random_state)
        try:
            fitted, weights = boost.fit(rows, truth).estimators_, boost.estimator_weights_
        except ValueError as error:
            if "worse than random" not in str(error):
                raise
            # The features say nothing, and one tree says that as well as any vote.
            fitted, weights = [weak.set_params(random_state=0).fit(rows, truth)], np.ones(1)
        trees = [tree.tree_ for tree in fitted]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = []
        for root, tree in zip(roots, trees, strict=True):
            pairs = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        return TreesHead(
            roots,
            weights[: len(trees)],
            np.concatenate([tree.feature.clip(min=0) for tree in trees]),
            np.concatenate([tree.threshold for tree in trees]),
            np.concatenate(children),
            np.unique(truth)[np.concatenate([tree.value[:, 0].argmax(axis=1) for tree in trees])],
            self.max_depth,
            class_count,
        )
