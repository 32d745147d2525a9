"""scikit-learn's contract, and the examples in the docstrings."""

import doctest
import pickle
import sys

import numpy as np
import pytest
from conftest import DIGITS
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import tellapart
from tellapart.classifiers import (
    AdaBoost,
    GaussianBayes,
    KernelSVM,
    KNNClassifier,
    LinearClassifier,
    TunedClassifier,
)
from tellapart.clustering import GaussianMixture, HierarchicalKMeans, KMeans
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
)
from tellapart.nets import CNNClassifier, MLPClassifier

ESTIMATORS = [
    KNNClassifier(),
    KNNClassifier(3, metric="cosine", weights="distance"),
    *(GaussianBayes(covariance) for covariance in ("shared", "separate", "diagonal")),
    LinearClassifier(tol=0),
    LinearClassifier("binary_cross_entropy", tol=0, alpha=0.01),
    LinearClassifier("squared_hinge", penalty="elasticnet", alpha=0.01, tol=0),
    LinearClassifier("hinge", solver="sgd"),
    KernelSVM(),
    KernelSVM("chi2"),
    AdaBoost(10),
    TunedClassifier(KNNClassifier(), {"n_neighbors": [1, 3]}, cv=2),
    TunedClassifier(LinearClassifier(), cv=2),
    KMeans(3),
    KMeans(3, metric="l1"),
    KMeans(3, metric="cosine"),
    HierarchicalKMeans(3, 1),
    GaussianMixture(2),
    GaussianMixture(2, covariance="diagonal"),
    *(VectorQuantiser(atoms=4, assignment=how) for how in ("hard", "soft", "triangle", "tree")),
    *(kind(atoms=3) for kind in (LCC, LLC, VLAD, SuperVector, FisherVector)),
    SparseCoding(atoms=3, batches=3),
    *(kind(atoms=3, steps=5) for kind in (RBM, Autoencoder)),
    MLPClassifier(hidden=8, steps=20, learning_rate=0.05),
    CNNClassifier(channels=8, depth=1, kernel=1, steps=20, learning_rate=0.05),
]
PUBLIC = [
    getattr(package, name)
    for package in (
        tellapart.audit,
        tellapart.classifiers,
        tellapart.evaluation,
        tellapart.clustering,
        tellapart.coding,
        tellapart.features,
        tellapart.nets,
    )
    for name in package.__all__
]


def expected_failures(estimator):
    if getattr(estimator, "solver", None) == "sgd":
        return {"check_sample_weight_equivalence_on_dense_data": "repeated rows make other batches"}
    return {}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "kind",
    [
        item
        for item in PUBLIC
        if hasattr(item, "prepared") and item.__name__ not in ("BackboneTokens", "CodedFeatures")
    ],
)
def test_image_transformers_clone_and_pickle(kind):
    images, original = DIGITS.images[:6], kind(size=24)
    fitted = clone(original).fit(images)
    assert fitted.get_params() == original.get_params()
    assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).transform(images), fitted.transform(images)
    )
    assert fitted.transform(images).dtype == np.float32


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_docstring_examples(item):
    names = vars(sys.modules[item.__module__]) | {"np": np}
    example = doctest.DocTestParser().get_doctest(item.__doc__, names, item.__name__, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
