"""Kernel SVM, AdaBoost, and choosing any classifier's settings."""

import numpy as np
import pytest
from conftest import DIGITS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics.pairwise import additive_chi2_kernel, chi2_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tellapart import TellapartError
from tellapart.classifiers import (
    AdaBoost,
    GaussianBayes,
    KernelSVM,
    KNNClassifier,
    LinearClassifier,
    TunedClassifier,
    kernel_matrix,
)
from tellapart.numerics.neighbours import Neighbours

X, Y = DIGITS.data / DIGITS.data.sum(axis=1, keepdims=True), DIGITS.target
KERNELS = {
    "rbf": lambda A, B: rbf_kernel(A, B, 2),
    "chi2": lambda A, B: chi2_kernel(A, B, 2),
    "additive_chi2": lambda A, B: 1 + additive_chi2_kernel(A, B) / 2,
    "intersection": lambda A, B: 1 - cdist(A, B, "cityblock") / 2,
    "hellinger": lambda A, B: np.sqrt(A[:, None] * B).sum(axis=2),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_match_their_oracles(kernel):
    wide = np.tile(X[:100], 20) / 20
    assert_allclose(kernel_matrix(wide, None, kernel, gamma=2), KERNELS[kernel](wide, wide))
    assert_allclose(
        kernel_matrix(X[:70], X[70:99], kernel, gamma=2), KERNELS[kernel](X[:70], X[70:99])
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("classes", [2, 5])
def test_the_kernel_svm_matches_svc(kernel, classes):
    rows, y = X[:200], Y[:200] % classes
    ours = KernelSVM(kernel, C=30, gamma=2).fit(rows, y)
    theirs = SVC(kernel=KERNELS[kernel], C=30, break_ties=True).fit(rows, y)
    assert np.mean(ours.predict(X[200:700]) == theirs.predict(X[200:700])) > 0.995
    if classes > 2:
        gaps = ours.decision_function(X[200:700]) - theirs.decision_function(X[200:700])
        assert np.mean(np.abs(gaps) < 0.01) > 0.995


def test_the_kernel_svm_refuses_what_it_cannot_do():
    with pytest.raises(TellapartError, match="Negative"):
        KernelSVM("intersection").fit(X[:20] - 0.01, Y[:20])
    with pytest.raises(TellapartError, match="up to 20,000"):
        KernelSVM().fit(np.zeros((20_001, 1)), np.arange(20_001) % 2)


def test_adaboost_matches_scikit_learn():
    ours = AdaBoost(30, max_depth=3, max_features="all").fit(X[:400], Y[:400])
    theirs = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=3), n_estimators=30, random_state=0
    )
    assert_array_equal(ours.predict(X), theirs.fit(X[:400], Y[:400]).predict(X))


def test_adaboost_survives_features_that_say_nothing():
    assert len(set(AdaBoost().fit(np.ones((4, 2)), [0, 1, 0, 1]).predict(np.eye(2)))) == 1


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (
            KNNClassifier(),
            {"n_neighbors": [2, 9], "weights": ["uniform", "distance"], "metric": ["l1"]},
        ),
        (
            GaussianBayes(),
            {"shrinkage": [0.01, 0.9], "covariance": ["shared", "separate", "diagonal"]},
        ),
        (LinearClassifier(standardize=False, tol=1e-10), {"alpha": [1e-6, 1e-4, 1e-2]}),
        (LinearClassifier(standardize=False, tol=1e-10, penalty="l1"), {"alpha": [1e-4, 1e-3]}),
        (KernelSVM(gamma=20), {"C": [0.1, 10]}),
        (AdaBoost(), {"n_estimators": [3, 12]}),
    ],
)
def test_shared_work_gives_the_scores_of_separate_fits(estimator, grid):
    rows, y = X[:300], Y[:300]
    ours = TunedClassifier(estimator, grid, cv=KFold(3)).fit(rows, y)
    theirs = GridSearchCV(estimator, grid, cv=KFold(3)).fit(rows, y)
    tried = theirs.cv_results_["params"]
    assert len(ours.results_) == len(tried)
    for settings, accuracy in ours.results_:
        assert accuracy == pytest.approx(
            theirs.cv_results_["mean_test_score"][tried.index(settings)]
        )
    refitted = estimator.set_params(**ours.best_params_).fit(rows, y)
    assert_array_equal(ours.predict(X[300:600]), refitted.predict(X[300:600]))


def test_one_search_for_each_fold_serves_every_k(monkeypatch):
    calls, search = [], Neighbours.search
    monkeypatch.setattr(
        Neighbours, "search", lambda *given: calls.append(given[2]) or search(*given)
    )
    TunedClassifier(KNNClassifier(), {"n_neighbors": [1, 3, 20]}).fit(X[:200], Y[:200])
    assert calls == [20] * 5


@pytest.mark.parametrize(
    "kind", [KNNClassifier, GaussianBayes, LinearClassifier, KernelSVM, AdaBoost]
)
def test_a_fold_may_lack_a_class(kind):
    rows = np.argsort(Y[:90], kind="stable")
    tuned = TunedClassifier(kind(), cv=KFold(2)).fit(X[rows], Y[rows])
    assert tuned.best_score_ < 0.2
    assert tuned.predict(X[:5]).shape == (5,)


def test_groups_keep_copies_from_flattering_the_score():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 3)
    rows, y = rng.random((100, 5))[groups], rng.integers(2, size=100)[groups]
    tuned = TunedClassifier(KNNClassifier(), {"n_neighbors": [1]})
    assert tuned.fit(rows, y).best_score_ > 0.9
    assert tuned.fit(rows, y, groups).best_score_ < 0.65
