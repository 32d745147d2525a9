import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    LeaveOneGroupOut,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)

from tellapart.classifiers import primal_ridge
from tellapart.classifiers.primal_ridge import PrimalRidge
from tellapart.classifiers.ridge import fit_dual
from tellapart.evaluation.folds import FoldPlan, members_of

FOLDS = {
    "alone": np.arange(40),
    "mixed": np.r_[np.arange(10), np.arange(30) % 7 + 10],
    "one larger than the width": np.r_[np.zeros(25, int), np.arange(15) + 1],
}


def problem(width):
    rng = np.random.default_rng(width)
    truth = rng.permutation(40) % 3
    return rng.normal(1, 1, (40, width)) + truth[:, None], truth, np.eye(3)[truth]


def refitted(X, Y, penalty, folds):
    return cross_val_predict(Ridge(penalty), X, Y, groups=folds, cv=LeaveOneGroupOut())


@pytest.mark.parametrize("folds", FOLDS.values(), ids=FOLDS)
@pytest.mark.parametrize("width", [5, 100])
def test_dual_form_equals_refitting(width, folds):
    X, _, Y = problem(width)
    fit = fit_dual(X @ X.T, Y, 0.3, members_of(folds))
    assert_allclose(fit.held_out, refitted(X, Y, 0.3, folds), atol=1e-8)
    assert_allclose(fit.coefficients.T @ X, Ridge(0.3).fit(X, Y).coef_, atol=1e-8)


@pytest.mark.parametrize("folds", FOLDS.values(), ids=FOLDS)
def test_primal_form_equals_refitting(folds, monkeypatch):
    monkeypatch.setattr(primal_ridge, "_BLOCK", 9)
    X, truth, Y = problem(5)
    fit = PrimalRidge(X, truth, 3)
    for penalty, scores in zip((0.1, 7), fit.held_out((0.1, 7), members_of(folds)), strict=True):
        assert_allclose(scores, refitted(X, Y, penalty, folds), atol=1e-5)
        assert_allclose(fit.weights(penalty).T, Ridge(penalty).fit(X, Y).coef_, atol=1e-8)


def test_single_precision_suffices_for_the_worst_gram_matrix():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2)) / np.sqrt(2)  # All variance in two directions.
    X -= X.mean(axis=0)
    Y = np.eye(2)[(X[:, 0] > 0).astype(int)]
    single = fit_dual((X @ X.T).astype(np.float32), Y.astype(np.float32), 0.01, [])
    # Within 1% of the distance between the classes' targets.
    assert_allclose(single.held_out, fit_dual(X @ X.T, Y, 0.01, []).held_out, atol=0.01)


@pytest.mark.parametrize(
    "splitter", [TimeSeriesSplit(3), ShuffleSplit(4, test_size=0.3, random_state=0)]
)
def test_overlapping_splits_equal_refitting_without_relatives(splitter):
    (X, truth, Y), groups = problem(5), np.arange(40) // 2
    expected = np.full(Y.shape, np.nan)
    for training, held in reversed(list(splitter.split(X))):
        apart = [row for row in training if groups[row] not in groups[held]]
        expected[held] = Ridge(0.3).fit(X[apart], Y[apart]).predict(X[held])
    plan = FoldPlan.of_splits(truth, groups, splitter.split(X))
    assert (plan.judged == ~np.isnan(expected[:, 0])).all()
    dual = fit_dual(X @ X.T, Y, 0.3, *plan.left_out()).held_out
    for scores in (dual, PrimalRidge(X, truth, 3).held_out((0.3,), *plan.left_out())[0]):
        assert_allclose(scores[plan.judged], expected[plan.judged], atol=1e-5)
