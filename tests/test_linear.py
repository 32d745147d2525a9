import numpy as np
import pytest
import torch
from conftest import DIGITS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from torch.nn import functional

from tellapart import TellapartError
from tellapart.classifiers import LinearClassifier, check_gradient, loss_and_gradient

TORCH = {
    "softmax": functional.cross_entropy,
    "hinge": lambda s, y: s.shape[1] * functional.multi_margin_loss(s, y),
    "squared_hinge": lambda s, y: s.shape[1] * functional.multi_margin_loss(s, y, p=2),
    "one_vs_rest": lambda s, y: ((1 - (2 * one_hot(s, y) - 1) * s).relu() ** 2).sum(1).mean(),
    "binary_cross_entropy": lambda s, y: (
        s.shape[1] * functional.binary_cross_entropy_with_logits(s, one_hot(s, y))
    ),
}
X, Y = DIGITS.data / 16, DIGITS.target
PLAIN = {"standardize": False, "tol": 1e-12}


def one_hot(scores, y):
    return functional.one_hot(y, scores.shape[1]).double()


def objective(model, rows, y, loss, l1=0, l2=0):
    scores = torch.tensor(rows @ model.coef_.T + model.intercept_)
    penalty = l1 * np.abs(model.coef_).sum() + l2 * np.square(model.coef_).sum()
    return TORCH[loss](scores, torch.tensor(y)).item() + penalty


@pytest.mark.parametrize("loss", TORCH)
@pytest.mark.parametrize("scale", [1, 1e4])
def test_losses_and_gradients_match_torch(loss, scale):
    rng = np.random.default_rng(0)
    scores, y = (
        torch.tensor(scale * rng.normal(size=(20, 4)), requires_grad=True),
        rng.integers(4, size=20),
    )
    (expected := TORCH[loss](scores, torch.tensor(y))).backward()
    value, gradient = loss_and_gradient(scores.detach().numpy(), y, loss)
    assert_allclose(value, expected.item())
    assert_allclose(gradient, scores.grad, atol=1e-12)


@pytest.mark.parametrize("count", [400, 25], ids=["tall", "wide"])
def test_softmax_matches_logistic_regression(count):
    ours = LinearClassifier(alpha=0.003, **PLAIN).fit(X[:count], Y[:count])
    theirs = LogisticRegression(C=1 / (2 * 0.003 * count), tol=1e-10, solver="newton-cg")
    theirs.fit(X[:count], Y[:count])
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(("penalty", "l2"), [("l1", 0), ("elasticnet", 0.5)])
def test_sparse_penalties_match_saga(penalty, l2):
    alpha, rows, y = 0.005, X[:200], Y[:200]
    ours = LinearClassifier(alpha=alpha, penalty=penalty, beta=0.5, **PLAIN).fit(rows, y)
    strength, ratio = alpha * (1 + 2 * l2), 1 / (1 + 2 * l2)
    theirs = LogisticRegression(
        C=1 / (strength * 200), l1_ratio=ratio, solver="saga", tol=1e-7, max_iter=9999
    )
    best = objective(theirs.fit(rows, y), rows, y, "softmax", alpha, alpha * l2)
    assert_allclose(
        [objective(ours, rows, y, "softmax", alpha, alpha * l2), ours.objective_], best, 1e-6
    )
    assert np.mean((ours.coef_ == 0) == (theirs.coef_ == 0)) > 0.99
    assert np.mean(ours.coef_ == 0) > 0.5


def test_the_hinge_of_two_classes_is_the_classic_svm():
    rows, y = X[:300], Y[:300] % 2
    ours = LinearClassifier("hinge", alpha=0.01, standardize=False, tol=1e-8).fit(rows, y)
    theirs = SVC(kernel="linear", C=1 / (0.01 * 300), tol=1e-8).fit(rows, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


def test_the_multiclass_hinge_with_l1_reaches_the_linear_programme():
    rows, y, alpha = X[:60, 18:30], Y[:60] % 3, 0.01
    pairs = [(i, j) for i in range(60) for j in range(3) if j != y[i]]
    signs = np.array([np.eye(3)[j] - np.eye(3)[y[i]] for i, j in pairs])
    gaps = np.array([np.outer(s, rows[i]).ravel() for s, (i, _) in zip(signs, pairs, strict=True)])
    best = linprog(
        np.r_[np.full(72, alpha), np.zeros(6), np.full(120, 1 / 60)],
        np.hstack([gaps, -gaps, signs, -signs, -np.eye(120)]),
        -np.ones(120),
    )
    ours = LinearClassifier("hinge", alpha=alpha, penalty="l1", standardize=False, tol=1e-7)
    assert_allclose(objective(ours.fit(rows, y), rows, y, "hinge", alpha), best.fun, rtol=1e-3)


def test_one_vs_rest_matches_linear_svc():
    ours = LinearClassifier("one_vs_rest", alpha=0.01, **PLAIN).fit(X[:300], Y[:300])
    theirs = LinearSVC(C=1 / (2 * 0.01 * 300), tol=1e-10, intercept_scaling=300, max_iter=9999)
    assert_allclose(ours.coef_, theirs.fit(X[:300], Y[:300]).coef_, atol=1e-3)


def test_several_labels_match_one_logistic_regression_each():
    table = np.column_stack([Y % 2, Y > 4, Y == 0])[:300].astype(int)
    ours = LinearClassifier("binary_cross_entropy", alpha=0.01, **PLAIN).fit(X[:300], table)
    for label, column in enumerate(table.T):
        theirs = LogisticRegression(C=1 / 6, tol=1e-10).fit(X[:300], column)
        assert_allclose(ours.predict_proba(X)[:, label], theirs.predict_proba(X)[:, 1], atol=1e-4)
    assert_array_equal(ours.predict(X), ours.predict_proba(X) > 0.5)


@pytest.mark.parametrize("loss", TORCH)
def test_the_default_tolerance_ends_near_the_optimum_in_float32(loss):
    quick = LinearClassifier(loss, alpha=0.01).fit(DIGITS.data.astype(np.uint8), Y)
    careful = LinearClassifier(loss, alpha=0.01, tol=1e-7).fit(DIGITS.data, Y)
    assert_allclose(quick.objective_, careful.objective_, rtol=3e-3)


def test_standardising_equals_a_scaler_and_survives_constant_features():
    rows = X[:300] * np.geomspace(1e-6, 1e6, 64) + 0.1
    scaled = StandardScaler().fit_transform(rows)
    inside = LinearClassifier(tol=1e-12).fit(rows, Y[:300])
    outside = LinearClassifier(**PLAIN).fit(scaled, Y[:300])
    assert_allclose(inside.predict_proba(rows), outside.predict_proba(scaled), atol=1e-4)
    blank = LinearClassifier().fit(np.full((4, 20), 0.1), [0, 1, 1, 1])
    assert_allclose(blank.predict_proba(np.zeros((1, 20))), [[0.25, 0.75]], atol=1e-3)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.5}])
def test_class_weights_match_scikit_learn(class_weight):
    rows, y = X[:300], Y[:300].clip(max=2)
    ours = LinearClassifier(alpha=0.01, class_weight=class_weight, **PLAIN).fit(rows, y)
    total = 300 if class_weight == "balanced" else sum(class_weight.get(label, 1) for label in y)
    theirs = LogisticRegression(C=1 / (0.02 * total), class_weight=class_weight, tol=1e-10)
    assert_allclose(ours.coef_, theirs.fit(rows, y).coef_, atol=1e-4)


def test_descent_matches_torch_step_by_step():
    rows, y = X[:50] - X[:50].mean(axis=0), Y[:50]
    options = {"epochs": 3, "batch_size": 16, "learning_rate": 0.1, "decay": False}
    ours = LinearClassifier(alpha=0, standardize=False, solver="sgd", **options).fit(rows, y)
    layer, random = torch.nn.Linear(64, 10).double(), np.random.RandomState(0)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    optimiser = torch.optim.SGD(layer.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):
        for batch in np.split(random.permutation(50), [16, 32, 48]):
            optimiser.zero_grad()
            TORCH["softmax"](layer(torch.tensor(rows[batch])), torch.tensor(y[batch])).backward()
            optimiser.step()
    assert_allclose(ours.coef_, layer.weight.detach(), atol=1e-12)


@pytest.mark.parametrize("loss", TORCH)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_descent_nears_the_optimum(loss, penalty):
    options = {"alpha": 0.01, "penalty": penalty}
    descent = LinearClassifier(loss, solver="sgd", epochs=150, **options).fit(X, Y)
    assert_allclose(
        descent.objective_, LinearClassifier(loss, **options).fit(X, Y).objective_, 0.05
    )


def test_parts_of_the_data_train_as_well_as_all_of_it():
    model, names = LinearClassifier(batch_size=32), np.array(list("jihgfedcba"))
    for _ in range(5):
        for part in np.array_split(np.arange(1200), 12):
            model.partial_fit(DIGITS.data[part].astype(np.uint8), names[Y[part]], classes=names)
    whole = LinearClassifier().fit(DIGITS.data[:1200], names[Y[:1200]])
    test = DIGITS.data[1200:], names[Y[1200:]]
    assert model.score(*test) > whole.score(*test) - 0.02
    with pytest.raises(TellapartError, match="not among the classes"):
        model.partial_fit(DIGITS.data[:2], ["a", "z"])


@pytest.mark.parametrize("loss", TORCH)
def test_a_diverging_step_is_an_error_that_loses_nothing(loss):
    with pytest.raises(TellapartError, match="learning_rate of 10000 is too large"):
        LinearClassifier(loss, solver="sgd", alpha=0, learning_rate=1e4).fit(X, Y)
    model = LinearClassifier(loss, alpha=0).partial_fit(X, Y, classes=range(10))
    before = model.decision_function(X)
    with pytest.raises(TellapartError, match="diverged"):
        model.set_params(learning_rate=1e6).partial_fit(X, Y)
    assert_array_equal(model.decision_function(X), before)


def test_templates_show_where_a_class_is_bright():
    images = np.random.default_rng(0).normal(size=(200, 4, 6))
    images[:100, 1, 4] += 9
    templates = (
        LinearClassifier().fit(images.reshape(200, -1), np.arange(200) // 100).templates((4, 6))
    )
    assert (templates[0, 1, 4], templates[1, 1, 4]) == (255, 0)
    assert abs(np.median(templates) - 127.5) < 10


@pytest.mark.parametrize("loss", TORCH)
def test_the_checker_passes_right_gradients_and_finds_a_wrong_entry(loss):
    def right(weights):
        value, slopes = loss_and_gradient(X[:30, 20:26] @ weights.T, Y[:30], loss)
        return value, slopes.T @ X[:30, 20:26]

    def wrong(weights):
        value, gradient = right(weights)
        gradient[3, 1] *= 1.001
        return value, gradient

    point = np.random.default_rng(0).normal(size=(10, 6))
    assert check_gradient(right, point)
    found = check_gradient(wrong, point)
    assert (found.passed, found.worst) == (False, (3, 1))


@pytest.mark.parametrize("near", [0, 1e-6, 3.3e-6, 5e-6, 9e-6])
def test_the_checker_skips_kinks(near):
    found = check_gradient(lambda w: (np.abs(w).sum(), np.sign(w)), [1, near, -2])
    assert (found.passed, found.checked, found.kinks) == (True, 2, 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda w: (np.random.default_rng().random(), w), "randomness"),
        (lambda w: (np.nan, w), "not finite"),
        (lambda w: (0, w[:1]), "shape"),
    ],
)
def test_the_checker_names_what_it_cannot_check(function, message):
    with pytest.raises(TellapartError, match=message):
        check_gradient(function, [1.0, 2.0])
