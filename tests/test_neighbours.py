import tracemalloc

import numpy as np
import pytest
from conftest import DIGITS
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from tellapart import TellapartError
from tellapart.classifiers import KNNClassifier, pairwise_distances

SCIPY = {
    "l0": lambda X, Z: cdist(X, Z, "hamming") * X.shape[1],
    "l1": lambda X, Z: cdist(X, Z, "cityblock"),
    "l2": cdist,
    "lp": lambda X, Z: cdist(X, Z, "minkowski", p=3),
    "linf": lambda X, Z: cdist(X, Z, "chebyshev"),
    "cosine": lambda X, Z: cdist(X, Z, "cosine"),
}


def neighbours(rows, queries, k, **options):
    return KNNClassifier(k, **options).fit(rows, np.arange(len(rows)) % 2).kneighbors(queries)


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("kind", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("features", [3, 16, 531])
def test_distances_match_scipy(metric, kind, features):
    values = np.random.default_rng(0).integers(1, 5, (90, features)) * 63.3
    X, Z = values[:70].astype(kind), values[70:].astype(kind)
    expected = SCIPY[metric](X.astype(float), Z.astype(float))
    assert_allclose(pairwise_distances(X, Z, metric, p=3), expected, rtol=1e-5, atol=1e-6)
    assert_allclose(
        neighbours(Z, X, 4, metric=metric, p=3)[0], np.sort(expected)[:, :4], 1e-5, 1e-6
    )


def test_a_zero_vector_has_a_cosine_distance_of_one():
    distances = pairwise_distances([[0, 0], [1, 0]], [[0, 0], [2, 0], [-1, 0]], "cosine")
    assert_allclose(distances, [[1, 1, 1], [1, 0, 2]])


def test_high_powers_do_not_overflow():
    assert_allclose(pairwise_distances([[0, 0]], [[1e6, 3e5]], "lp", p=500), [[1e6]])


@seed(0)
@settings(deadline=None, max_examples=60, database=None)
@given(
    draw=st.integers(0, 2**30),
    features=st.sampled_from([1, 2, 9, 40, 130, 300]),
    rank=st.sampled_from([1, 4, 300]),
    offset=st.sampled_from([0, 1e5]),
    scale=st.sampled_from([1e-30, 1, 1e30]),
    outlier=st.sampled_from([1, 1e6]),
    k=st.sampled_from([1, 7, 300]),
)
def test_bounds_never_lose_a_neighbour(draw, features, rank, offset, scale, outlier, k):
    rng = np.random.default_rng(draw)
    points = rng.normal(size=(900, rank)) @ rng.normal(size=(rank, features))
    points[::3] = points[0] + 1e-5 * rng.normal(size=(300, features))  # Closer than float32 sees.
    points[[1, -1]] *= outlier
    rows, queries = np.split((points + offset) * scale, [700])
    expected = cdist(queries, rows)
    distances, indices = neighbours(rows, queries, k)
    assert_allclose(distances, np.sort(expected)[:, :k], rtol=1e-12)
    assert_allclose(np.take_along_axis(expected, indices, 1), distances, rtol=1e-12)


@pytest.mark.parametrize("metric", ["l0", "l1", "l2", "linf"])
@pytest.mark.parametrize("queries", [5, 400])
def test_the_earlier_row_wins_a_tie_in_distance(metric, queries):
    rows = np.tile(DIGITS.data[:600] // 6, (2, 1))
    asked = DIGITS.data[600 : 600 + queries] // 6
    expected = np.argsort(SCIPY[metric](asked, rows).round(9), axis=1, kind="stable")[:, :9]
    assert_array_equal(neighbours(rows, asked, 9, metric=metric)[1], expected)


def test_queries_need_not_be_like_the_rows():
    rows = DIGITS.data[:500].astype(np.uint8)
    for queries in (DIGITS.data[500:700] - 0.25, DIGITS.data[500:700] * 1e25):
        assert_allclose(neighbours(rows, queries, 3)[0], np.sort(cdist(queries, rows))[:, :3])


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["l1", "l2", "cosine"])
def test_votes_match_scikit_learn(weights, metric):
    X = DIGITS.data + np.random.default_rng(0).random(DIGITS.data.shape)
    options = {"n_neighbors": 7, "metric": metric, "weights": weights}
    ours = KNNClassifier(**options).fit(X[:1000], DIGITS.target[:1000])
    theirs = KNeighborsClassifier(algorithm="brute", **options).fit(X[:1000], DIGITS.target[:1000])
    assert_allclose(ours.predict_proba(X[1000:]), theirs.predict_proba(X[1000:]), atol=2e-6)
    assert_array_equal(ours.kneighbors()[1], theirs.kneighbors()[1])


def test_the_nearest_class_wins_a_tie_in_votes():
    knn = KNNClassifier(5).fit([[0], [1], [2], [3], [4]], ["c", "b", "a", "a", "b"])
    assert knn.predict([[0], [2.2]]).tolist() == ["b", "a"]
    assert knn.predict_proba([[0], [2.2]]).argmax(axis=1).tolist() == [1, 0]


def test_exact_matches_outvote_all_others():
    knn = KNNClassifier(3, weights="distance").fit([[0], [1e-9], [2e-9]], [1, 0, 0])
    assert_array_equal(knn.predict_proba([[0]]), [[0, 1]])


def test_a_row_is_never_its_own_neighbour_even_among_copies():
    indices = KNNClassifier(2).fit(np.zeros((6, 2)), [0, 1] * 3).kneighbors(return_distance=False)
    assert indices.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]


def test_memory_does_not_grow_with_queries_times_rows():
    rng = np.random.default_rng(0)
    knn = KNNClassifier().fit(rng.random((20_000, 4)), np.arange(20_000) % 2)
    queries = rng.random((50_000, 4))
    knn.predict(queries[:200])
    tracemalloc.start()
    knn.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # All distances would take 8 GB.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 4}, "only 3 samples"),
        ({"n_neighbors": 1.5}, "whole number"),
        ({"metric": "l3"}, "not one of"),
        ({"metric": "lp", "p": 0}, "above 0"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(TellapartError, match=message):
        KNNClassifier(**options).fit([[0], [1], [2]], [0, 1, 1])
