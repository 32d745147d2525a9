import numpy as np
import pytest
from conftest import DIGITS
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

from tellapart import TellapartError
from tellapart.classifiers import GaussianBayes

COVARIANCES = ["shared", "separate", "diagonal"]


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("features", [4, 25, 90], ids=["tall", "mixed", "wide"])
def test_densities_match_scipy(covariance, features):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [8, 14, 40])
    X = rng.normal(size=(62, features)) @ rng.normal(size=(features, features)) + y[:, None] + 100
    queries = X[::5] + rng.normal(size=(13, features))
    means = np.array([X[y == c].mean(axis=0) for c in range(3)])
    densities = GaussianBayes(covariance, shrinkage=0.2).fit(X, y).log_density(queries)
    for c in range(3):
        sigma = np.cov((X - means[y] if covariance == "shared" else X[y == c]).T, bias=True)
        sigma = np.diag(sigma.diagonal()) if covariance == "diagonal" else sigma
        sigma = 0.8 * sigma + 0.2 * sigma.trace() / features * np.eye(features)
        assert_allclose(densities[:, c], multivariate_normal(means[c], sigma).logpdf(queries))


@pytest.mark.parametrize(
    ("covariance", "theirs"),
    [("shared", LinearDiscriminantAnalysis("lsqr")), ("diagonal", GaussianNB(var_smoothing=0))],
)
def test_posteriors_match_scikit_learn(covariance, theirs):
    X, y = load_wine(return_X_y=True)
    ours = GaussianBayes(covariance, shrinkage=0).fit(X, y)
    assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-8)
    assert_allclose(ours.priors_, np.bincount(y) / len(y))


def test_priors_follow_bayes_rule():
    bayes = GaussianBayes(priors=[0.8, 0.2]).fit([[0.0], [2], [4], [6]], [0, 0, 1, 1])
    assert_allclose(bayes.predict_proba([[3]]), [[0.8, 0.2]])
    with pytest.raises(TellapartError, match="sum to 1"):
        GaussianBayes(priors=[0.5, 0.2]).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("kind", [np.uint8, np.float64])
def test_constant_features_and_lone_samples_stay_finite(covariance, kind):
    X, y = DIGITS.data[:600].astype(kind), DIGITS.target[:600].copy()
    y[0] = 10
    bayes = GaussianBayes(covariance, shrinkage=0).fit(X, y)
    assert np.isfinite(bayes.log_density(X + 1)).all()
    assert bayes.score(X, y) > 0.85
    blank = GaussianBayes(covariance).fit(np.ones((4, 9), kind), [0, 1, 1, 1])
    assert_allclose(blank.predict_proba(np.zeros((1, 9))), [[0.25, 0.75]])
