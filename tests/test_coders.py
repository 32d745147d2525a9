"""Each coder on plain vectors."""

import itertools

import numpy as np
import pytest
import torch
from conftest import DIGITS
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.vq import vq
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn import decomposition
from sklearn.linear_model import Lasso
from sklearn.neural_network import BernoulliRBM
from sklearn.preprocessing import normalize

from tellapart import TellapartError
from tellapart.coding import (
    LCC,
    LLC,
    RBM,
    VLAD,
    Autoencoder,
    FisherVector,
    SparseCoding,
    SuperVector,
    VectorQuantiser,
    measure_codes,
    sparse_encode,
)
from tellapart.features.pooling import Pyramid, grids_of

X = normalize(DIGITS.data + np.random.default_rng(0).random(DIGITS.data.shape))
TRAINING, NEW = X[:1500], X[1500:]
CODERS = [
    *(VectorQuantiser(atoms=9, assignment=how) for how in ("hard", "soft", "triangle", "tree")),
    *(kind(atoms=9) for kind in (LCC, LLC, VLAD, SuperVector, FisherVector)),
    SparseCoding(atoms=9, batches=12),
    *(kind(atoms=9, steps=20) for kind in (RBM, Autoencoder)),
]


def as_one_region(coder, rows):
    return coder.pooled(rows, Pyramid.of(np.zeros((len(rows), 2)), (1, 1), grids_of(1)), "own")[0]


def objective(rows, dictionary, codes, limits):
    return (np.square(rows - codes @ dictionary).sum() / 2 + (limits * np.abs(codes)).sum()) / len(
        rows
    )


def assert_optimal(rows, dictionary, codes, limits, tolerance):
    correlations = (rows - codes @ dictionary) @ dictionary.T
    assert (np.abs(correlations) <= limits + tolerance).all()
    assert np.abs(correlations - limits * np.sign(codes))[codes != 0].max(initial=0) <= tolerance


@seed(0)
@settings(deadline=None, max_examples=150, database=None)
@given(
    draw=st.integers(0, 2**30),
    features=st.sampled_from([1, 2, 7, 40]),
    atoms=st.sampled_from([1, 5, 33, 200]),
    alpha=st.sampled_from([0, 1e-3, 0.15, 50]),
    likeness=st.sampled_from([0, 3]),
    kind=st.sampled_from([np.float32, np.float64]),
)
def test_sparse_codes_meet_the_optimality_conditions(draw, features, atoms, alpha, likeness, kind):
    rng = np.random.default_rng(draw)
    dictionary = normalize(rng.normal(size=(atoms, features)) + likeness) * rng.uniform(
        0.5, 2, (atoms, 1)
    )
    dictionary = np.vstack(
        [dictionary, dictionary[:2], -dictionary[:1], 0 * dictionary[:1], dictionary[:3].mean(0)]
    )
    rows = np.vstack(
        [normalize(rng.normal(size=(20, features)) + likeness), dictionary[:1], 0 * dictionary[:1]]
    )
    codes = sparse_encode(rows.astype(kind), dictionary.astype(kind), alpha)
    assert codes.dtype == kind
    assert_optimal(rows, dictionary, codes, alpha, 1e-3 if kind == np.float32 else 1e-7)


def test_sparse_codes_match_scikit_learn():
    theirs = Lasso(0.05 / 64, fit_intercept=False, tol=1e-12, max_iter=10**5).fit(
        X[:100].T, NEW[:20].T
    )
    assert_allclose(sparse_encode(NEW[:20], X[:100], 0.05), theirs.coef_, atol=1e-7)
    compact = sparse_encode(NEW, X[:100], 0.05, sparse_output=True)
    assert_array_equal(compact.toarray(), sparse_encode(NEW, X[:100], 0.05))


@pytest.mark.parametrize(
    ("rows", "alpha", "message"),
    [(X[:3, :9], 0.1, "9 features"), (X[:3], -1, "alpha"), (X[:3] * np.nan, 0.1, "NaN")],
)
def test_sparse_encode_names_bad_input(rows, alpha, message):
    with pytest.raises(ValueError, match=message):
        sparse_encode(rows, X[:9], alpha)


def test_a_planted_dictionary_is_recovered():
    rng = np.random.default_rng(0)
    planted = normalize(rng.normal(size=(30, 20)))
    rows = (rng.normal(size=(5000, 30)) * (rng.random((5000, 30)) < 0.07)) @ planted
    found = SparseCoding(atoms=30, batches=200, batch_size=500).fit(rows).dictionary_
    assert np.mean(np.abs(planted @ found.T).max(axis=1) > 0.99) > 0.8
    assert np.linalg.norm(found, axis=1).max() <= 1 + 1e-9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_dictionary_is_as_good_as_scikit_learns():
    theirs = decomposition.MiniBatchDictionaryLearning(40, alpha=0.15, max_iter=10, random_state=0)
    both = SparseCoding(atoms=40).fit(TRAINING).dictionary_, theirs.fit(TRAINING).components_
    own, other = (objective(NEW, found, sparse_encode(NEW, found), 0.15) for found in both)
    assert own <= 1.002 * other


def test_unused_atoms_are_replaced():
    rows = np.vstack([np.tile(np.eye(6)[0], (2000, 1)), np.tile(np.eye(6)[1:], (10, 1))])
    assert (np.abs(SparseCoding(atoms=6, alpha=0.5).fit(rows).dictionary_).max(axis=0) > 0.99).all()


def test_lcc_is_a_weighted_lasso_whose_rounds_never_lose():
    values = []
    for rounds in range(4):
        coder = LCC(atoms=50, mu=0.3, rounds=rounds).fit(TRAINING)
        codes, limits = (
            coder.transform(TRAINING),
            0.3 * cdist(TRAINING, coder.dictionary_, "sqeuclidean"),
        )
        assert_optimal(TRAINING, coder.dictionary_, codes, limits, 1e-9)
        values.append(objective(TRAINING, coder.dictionary_, codes, limits))
    assert (np.diff(values) < 0).all()


def test_llc_matches_a_constrained_minimiser():
    coder = LLC(atoms=50).fit(TRAINING)
    for row, code in zip(NEW[:5], coder.transform(NEW[:5]), strict=True):
        near = cdist([row], coder.dictionary_)[0].argsort()[:5]
        gaps = coder.dictionary_[near] - row
        system = gaps @ gaps.T + 1e-4 * np.square(gaps).sum() * np.eye(5)
        sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
        best = minimize(
            lambda w, G=system: w @ G @ w, np.full(5, 0.2), constraints=sums_to_one, tol=1e-14
        )
        assert_allclose(code[near], best.x, atol=1e-5)
        assert np.count_nonzero(code) == 5


def test_quantisers_follow_their_formulas():
    coders = {
        how: VectorQuantiser(atoms=50, assignment=how).fit(TRAINING)
        for how in ("hard", "soft", "triangle")
    }
    centres = coders["hard"].dictionary_
    z = cdist(NEW, centres)
    assert_array_equal(coders["hard"].transform(NEW), np.eye(50)[vq(NEW, centres)[0]])
    assert_array_equal(
        LLC(atoms=50, neighbours=1).fit(TRAINING).transform(NEW), coders["hard"].transform(NEW)
    )
    is_near = z <= np.sort(z)[:, 4:5]
    assert_allclose(
        coders["soft"].transform(NEW), softmax(np.where(is_near, -10 * z**2, -np.inf), axis=1)
    )
    z = cdist(NEW, coders["triangle"].dictionary_)
    assert_allclose(
        coders["triangle"].transform(NEW), (z.mean(axis=1, keepdims=True) - z).clip(0), atol=1e-12
    )


def test_a_tree_mostly_finds_the_nearest_word():
    coder = VectorQuantiser(atoms=64, assignment="tree").fit(TRAINING)
    codes = coder.transform(NEW)
    assert (codes.sum(axis=1) == 1).all()
    assert np.mean(codes.argmax(axis=1) == vq(NEW, coder.dictionary_)[0]) > 0.7


def test_vlad_and_super_vectors_equal_a_plain_loop():
    vlad, supervector = VLAD(atoms=30).fit(TRAINING), SuperVector(atoms=30, s=0.5).fit(TRAINING)
    rows, centres = NEW[:25], vlad.dictionary_
    words = vq(rows, centres)[0]
    blocks = np.array([(rows[words == word] - centres[word]).sum(axis=0) for word in range(30)])
    assert_allclose(as_one_region(vlad, rows), blocks.ravel(), atol=1e-12)
    root = np.sqrt(np.bincount(words, minlength=30) / 25)[:, None]
    expected = np.hstack([0.5 * root, blocks / (25 * np.where(root, root, 1))])
    assert_allclose(as_one_region(supervector, np.tile(rows, (2, 1))), expected.ravel(), atol=1e-12)


def test_a_fisher_vector_is_the_gradient_of_the_likelihood():
    coder = FisherVector(atoms=6, floor=0.5).fit(TRAINING)
    means, deviations = (
        torch.tensor(x, requires_grad=True) for x in (coder.dictionary_, coder.variances_**0.5)
    )
    weights = torch.tensor(coder.weights_)
    joint = (
        torch.distributions.Normal(means, deviations).log_prob(torch.tensor(NEW)[:, None]).sum(2)
    )
    (joint + weights.log()).logsumexp(1).mean().backward()
    scale = deviations.detach() / weights[:, None].sqrt()
    expected = torch.hstack([means.grad * scale, deviations.grad * scale / 2**0.5])
    assert_allclose(as_one_region(coder, NEW), expected.ravel(), atol=1e-5)


def test_a_binary_rbm_raises_the_exact_likelihood():
    patterns = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 100, axis=0).astype(float)
    every = np.array(list(itertools.product([0, 1], repeat=6)))
    coder, random = RBM(atoms=3, visible="binary", sparsity=None), np.random.default_rng(0)
    parameters = [random.normal(0, 0.1, (3, 6)), np.zeros(3), np.zeros(6)]

    def likelihood(weights, hidden, visible):
        def unnormalised(rows):
            return rows @ visible + np.logaddexp(0, rows @ weights.T + hidden).sum(axis=1)

        return unnormalised(patterns).mean() - logsumexp(unnormalised(every))

    assert likelihood(*parameters) < -4
    for _ in range(500):
        gradients = coder.gradients(parameters, patterns, random)
        parameters = [part - gradient for part, gradient in zip(parameters, gradients, strict=True)]
    assert likelihood(*parameters) > -1  # The best possible is ln ½.
    coder.fit(patterns)
    theirs = BernoulliRBM(3, n_iter=1).fit(patterns)
    theirs.components_, theirs.intercept_hidden_ = coder.dictionary_, coder.bias_
    assert_allclose(coder.transform(every), theirs.transform(every))


@pytest.mark.parametrize("sparsity", [None, 0.05])
def test_the_autoencoders_gradients_match_autograd(sparsity):
    rng = np.random.default_rng(0)
    parameters = [rng.normal(size=shape) for shape in ((5, 64), 5, 64, (5, 64))]
    W, c, b, V = tensors = [torch.tensor(part, requires_grad=True) for part in parameters]
    hidden = torch.sigmoid(torch.tensor(NEW) @ W.T + c)
    loss = ((hidden @ V + b - torch.tensor(NEW)) ** 2).sum(1).mean() / 2 + 1e-3 * (
        W**2 + V**2
    ).sum()
    if sparsity:
        bernoulli = torch.distributions.Bernoulli
        loss += (
            3
            * torch.distributions.kl_divergence(
                bernoulli(torch.tensor(sparsity).double()), bernoulli(hidden.mean(0))
            ).sum()
        )
    loss.backward()
    for ours, tensor in zip(
        Autoencoder(sparsity=sparsity, beta=3, decay=1e-3).gradients(parameters, NEW, rng),
        tensors,
        strict=True,
    ):
        assert_allclose(ours, tensor.grad, atol=1e-7)


def test_a_narrow_autoencoder_keeps_as_much_as_pca():
    def left_over(codes):
        return np.linalg.lstsq(np.column_stack([codes, np.ones(len(X))]), X)[1].sum()

    codes = Autoencoder(atoms=5, sparsity=None, decay=0, learning_rate=0.02).fit_transform(X)
    assert left_over(codes) < 1.06 * left_over(decomposition.PCA(5).fit_transform(X))


@pytest.mark.parametrize("kind", [RBM, Autoencoder])
def test_sparse_units_fire_rarely(kind):
    plain, sparse = (
        kind(atoms=30, sparsity=share, steps=600).fit_transform(X).mean() for share in (None, 0.05)
    )
    assert sparse < min(0.25, plain / 2)


@pytest.mark.parametrize("coder", CODERS, ids=repr)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_blank_and_repeated_rows_give_no_nan(coder, kind):
    for rows in (np.zeros((40, 64)), np.tile(X[:2], (20, 1))):
        codes = coder.fit(rows.astype(kind)).transform(
            np.vstack([rows[:2], 0 * X[:1], X[5:7], 1e6 * X[:1]])
        )
        assert np.isfinite(codes).all()
    with pytest.raises(TellapartError, match="9 atoms from only 8 samples"):
        coder.fit(X[:8])


@pytest.mark.parametrize("coder", CODERS, ids=repr)
def test_sets_of_any_size_become_one_vector_each(coder):
    vectors = coder.fit(TRAINING).transform_sets([NEW, NEW[::-1], NEW[:1], NEW[:0]])
    assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 0])
    assert_allclose(vectors[0], vectors[1], atol=1e-9)
    assert_array_equal(vectors[2] != 0, coder.transform(NEW[:1])[0] != 0)
    with pytest.raises(TellapartError, match="finite rows of 64"):
        coder.transform_sets([NEW * np.nan])


def test_a_changed_atom_count_needs_a_new_fit():
    with pytest.raises(TellapartError, match="Fit again"):
        LLC(atoms=20).fit(X).set_params(atoms=3).transform(X)


def test_the_measures_tell_sparse_from_local():
    turns, heights = np.random.default_rng(0).random((2, 3000))
    angles = 4 + 9 * turns
    roll = np.column_stack([angles * np.cos(angles), 20 * heights, angles * np.sin(angles)]) / 15
    sparse = measure_codes(
        SparseCoding(atoms=100, alpha=0.05, batches=5).fit(roll), roll, noise=0.01
    )
    local = measure_codes(
        LCC(atoms=100, mu=0.3).fit(roll), roll, noise=0.01, weights=[[1, 0, 0, 0]]
    )
    assert min(sparse.activation_sparsity, local.activation_sparsity) > 0.96
    assert (sparse.model_sparsity, local.model_sparsity) == (0, 0.75)
    assert local.anchor_distance < 0.6 * sparse.anchor_distance
    assert 0.7 < local.support_overlap < 1
