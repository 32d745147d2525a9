import doctest
import pickle

import numpy as np
import pytest
from conftest import DIGITS, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tellapart import ImageClassifier, Images, TellapartError, load, read_dataset
from tellapart.core import graph_builder
from tellapart.data import images
from tellapart.search import estimator

IMAGES, LABELS = (DIGITS.images[:200] * 15).astype(np.uint8), DIGITS.target[:200]
QUICK = ImageClassifier(method="ridge", backbone=None, size=64)


@pytest.mark.parametrize(
    "form", [list, np.array, Images, lambda paths: list(map(Image.open, paths))]
)
def test_cross_validation_takes_every_form_of_images(tmp_path, form):
    dataset = read_dataset(write_classes(tmp_path, {"10": 0, "2": 1, "x": 2}, 12))
    paths = form([str(row.source) for row in dataset.rows])
    assert cross_val_score(QUICK, paths, dataset.labels, cv=3, scoring="roc_auc_ovr").min() > 0.95


def test_pipelines_and_grid_search():
    pipeline = make_pipeline(FunctionTransformer(np.invert), QUICK)
    search = GridSearchCV(pipeline, {"imageclassifier__size": np.array([32, 64])}, cv=2, n_jobs=2)
    assert search.fit(IMAGES, LABELS).best_score_ > 0.85


@pytest.mark.parametrize(
    "names", [(10, 2), ("10", "2"), (True, False), (1.0, 0.0), ("é", "e\u0301")]
)
def test_labels_come_back_as_given(tmp_path, names):
    labels = np.where(LABELS == 0, *names)
    model = clone(QUICK).fit(IMAGES, labels)
    model.save(tmp_path / "m")
    for copy in (model, load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.classes_, np.unique(labels), strict=True)
        assert_array_equal(copy.predict(IMAGES[:12]), labels[:12], strict=True)
        assert_allclose(copy.predict_proba(IMAGES[:12]).sum(axis=1), 1)
    assert model.predict_proba([]).shape == (0, 2)


def test_an_unreadable_image_is_skipped_in_fit_and_named_in_predict():
    with pytest.warns(UserWarning, match=r"gone.png"):
        model = clone(QUICK).fit([*IMAGES, "gone.png"], [*LABELS, 0])
    with pytest.raises(TellapartError, match=r"gone.png"):
        model.predict(["gone.png"])
    first, second = model.model_.classify(["gone.png", IMAGES[3]])
    assert (first.label, first.error, second.label) == (None, "there is no such file", 3)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": -1},
        {"size": 3},
        {"bands": [1, 2]},
        {"device": "cuda"},
        {"random_state": -1},
        {"backbone": "resnet18", "device": "tpu"},
    ],
)
def test_options_that_cannot_be_honoured_are_refused(options):
    with pytest.raises(TellapartError):
        clone(QUICK).set_params(**options).fit(IMAGES, LABELS)


def test_misuse_is_named():
    with pytest.raises(NotFittedError):
        clone(QUICK).predict(IMAGES)
    with pytest.raises(TellapartError, match="200 images and 3 labels"):
        clone(QUICK).fit(IMAGES, [0, 1, 0])


@pytest.mark.parametrize("module", [estimator, graph_builder, images])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, bool(attempted)) == (0, True)
