import numpy as np
import pytest
from conftest import DIGITS
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn import cluster, mixture
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from tellapart import TellapartError
from tellapart.clustering import GaussianMixture, HierarchicalKMeans, KMeans
from tellapart.numerics.codebook import Codebook

X = DIGITS.data + np.random.default_rng(0).random(DIGITS.data.shape)
SCIPY = {"l2": "sqeuclidean", "l1": "cityblock", "cosine": "cosine"}


@seed(0)
@settings(deadline=None, max_examples=25, database=None)
@given(
    draw=st.integers(0, 2**30),
    features=st.sampled_from([1, 3, 17, 64]),
    count=st.sampled_from([1, 5, 33, 300]),
    offset=st.sampled_from([0, 1e6]),
)
def test_bounds_give_the_rounds_of_lloyds_algorithm(draw, features, count, offset):
    rng = np.random.default_rng(draw)
    rows = rng.normal(size=(3000, features)) * rng.random(features) + offset
    options = {"n_clusters": count, "init": rows[:count], "max_iter": 12, "tol": 0}
    ours, theirs = KMeans(**options).fit(rows), cluster.KMeans(n_init=1, **options).fit(rows)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=0, atol=1e-8)
    assert_allclose(ours.inertia_, theirs.inertia_, rtol=1e-6)


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_each_metric_ends_at_a_fixed_point_and_never_rises(metric, kind):
    rows = X.astype(kind)
    fitted = KMeans(40, metric=metric, tol=0).fit(rows)
    distances = cdist(rows, fitted.cluster_centers_, SCIPY[metric])
    assert_array_equal(fitted.labels_, distances.argmin(axis=1))
    assert_array_equal(fitted.predict(rows), fitted.labels_)
    assert_allclose([fitted.inertia_, -fitted.score(rows)], distances.min(axis=1).sum(), rtol=1e-5)
    assert_allclose(fitted.transform(rows) ** (1 + (metric == "l2")), distances, rtol=1e-4)
    members = rows[fitted.labels_ == 7]
    direction = (members / np.linalg.norm(members, axis=1, keepdims=True)).sum(axis=0)
    middle = {
        "l2": members.mean(0),
        "l1": np.median(members, 0),
        "cosine": direction / np.linalg.norm(direction),
    }
    assert_allclose(fitted.cluster_centers_[7], middle[metric], rtol=1e-5)
    costs = [KMeans(40, metric=metric, max_iter=n).fit(rows).inertia_ for n in range(1, 6)]
    assert costs == sorted(costs, reverse=True)


def test_the_seeds_find_every_blob():
    rows, blobs = make_blobs(20_000, 8, centers=30, cluster_std=0.2, random_state=0)
    assert adjusted_rand_score(blobs, KMeans(30).fit_predict(rows)) == 1


@pytest.mark.parametrize("metric", SCIPY)
def test_an_empty_cluster_is_refilled(metric):
    start = np.vstack([X[:4], X[:1], np.full((1, 64), -1e3)])
    assert len(set(KMeans(6, init=start, metric=metric).fit_predict(X))) == 6


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("features", [3, 200])
def test_fewer_distinct_rows_than_clusters(metric, features):
    rows = np.repeat(np.random.default_rng(0).random((3, features), np.float32), 20, axis=0)
    fitted = KMeans(20, metric=metric).fit(rows)
    assert fitted.inertia_ < 1e-9
    assert fitted.n_iter_ < 5
    assert np.isfinite(KMeans(2, metric=metric).fit(0 * rows).cluster_centers_).all()


def test_parts_move_a_centre_to_the_mean_of_what_it_won():
    rows, blobs = make_blobs(900, centers=3, cluster_std=0.1, random_state=0)
    model = KMeans(3)
    for part in np.split(rows, 9):
        model.partial_fit(part)
    means = np.array([rows[blobs == blob].mean(axis=0) for blob in range(3)])
    assert_allclose(model.cluster_centers_[model.predict(means)], means)


@pytest.mark.parametrize("kind", [KMeans, GaussianMixture, HierarchicalKMeans])
def test_more_clusters_than_samples_is_an_error(kind):
    with pytest.raises(TellapartError, match="5 clusters of only 4 samples"):
        kind(5).fit(X[:4])


@pytest.mark.parametrize("k", [1, 5, 70])
def test_a_codebook_finds_the_nearest_centres(k):
    distances, indices = Codebook(X[:70]).nearest(X[70:], k)
    expected = cdist(X[70:], X[:70], "sqeuclidean")
    assert_array_equal(indices, expected.argsort(axis=1)[:, :k])
    assert_allclose(distances, np.sort(expected)[:, :k])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_em_matches_scikit_learn_from_the_same_start(covariance):
    rows = X[:, 18:26]
    labels = KMeans(4, init=rows[:4], max_iter=20).fit_predict(rows)
    parts = [rows[labels == component] for component in range(4)]
    sigmas = np.array([np.cov(part.T, bias=True) + 1e-3 * np.eye(8) for part in parts])
    options = {"n_components": 4, "reg_covar": 1e-3, "max_iter": 15, "tol": 0}
    theirs = mixture.GaussianMixture(
        covariance_type=covariance[:4],
        weights_init=np.bincount(labels) / len(rows),
        means_init=[part.mean(axis=0) for part in parts],
        precisions_init=np.linalg.inv(sigmas)
        if covariance == "full"
        else 1 / sigmas.diagonal(0, 1, 2),
        **options,
    ).fit(rows)
    ours = GaussianMixture(covariance=covariance, init=rows[:4], **options).fit(rows)
    assert_allclose(ours.covariances_, theirs.covariances_, atol=1e-7)
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows), atol=1e-7)
    assert (np.diff(ours.log_likelihoods_) > -1e-6).all()
    densities = map(multivariate_normal, ours.means_, ours.covariances_)
    expected = ours.weights_ @ [density.pdf(rows) for density in densities]
    assert_allclose(ours.score_samples(rows), np.log(expected))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_a_mixture_bears_constant_features_and_repeated_rows(covariance):
    rows = np.repeat(DIGITS.data[:5] * 15, 10, axis=0).astype(np.uint8)
    fitted = GaussianMixture(8, covariance=covariance).fit(rows)
    assert adjusted_rand_score(np.repeat(range(5), 10), fitted.predict(rows)) == 1
    assert_allclose(fitted.score_samples(rows), np.log(0.2) - 32 * np.log(2e-6 * np.pi), rtol=1e-3)


def test_a_tree_of_one_level_is_k_means():
    tree, flat = HierarchicalKMeans(7, 1).fit(X), KMeans(7).fit(X)
    assert_array_equal(tree.labels_, flat.labels_)


def test_a_wider_beam_finds_the_nearest_leaf_more_often():
    tree = HierarchicalKMeans(4, 5).fit(X[:1000])
    assert 200 < len(tree.cluster_centers_) < 4**5  # Small nodes end early.
    nearest = cdist(X[1000:], tree.cluster_centers_).argmin(axis=1)
    hits = [
        np.mean(tree.set_params(beam=beam).predict(X[1000:]) == nearest) for beam in (1, 4, 9999)
    ]
    assert 0.4 < hits[0] < hits[1] < hits[2] == 1


def test_each_leaf_is_the_mean_of_the_rows_that_descend_to_it():
    tree = HierarchicalKMeans(3, 3, tol=0).fit(X)
    means = [X[tree.labels_ == leaf].mean(axis=0) for leaf in range(27)]
    assert_allclose(tree.cluster_centers_, means)
    assert len(HierarchicalKMeans(2, 9).fit(np.ones((50, 3))).cluster_centers_) == 1
