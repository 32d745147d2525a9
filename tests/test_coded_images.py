"""Descriptors, codes and pooling together."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from conftest import DIGITS, tellapart, weights_or_skip, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from test_coders import CODERS
from test_descriptors import GREY, PHOTO

from tellapart import ImageClassifier, TellapartError, load
from tellapart.classifiers import KNNClassifier, kernel_matrix
from tellapart.coding import (
    LLC,
    VLAD,
    CodedFeatures,
    FisherVector,
    VectorQuantiser,
    dictionary_picture,
    pool,
    pyramid_match_kernel,
)
from tellapart.core.errors import WeightsUnavailableError
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.features import HOG, BackboneTokens, DenseSIFT, RawPixels, WhitenedPatches
from tellapart.features.network import ViewNetwork

MIXED = [PHOTO, GREY[:64, :40], PHOTO[30:, 50:], np.zeros((48, 48), np.uint8)]
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target


@pytest.mark.parametrize("pooling", ["max", "mean", "sum"])
def test_pooling_equals_a_plain_loop(pooling):
    rng = np.random.default_rng(0)
    codes, centres = rng.normal(size=(30, 5)), rng.random((30, 2)) * (40, 90)
    centres[0] = 40, 90
    expected = []
    for rows, columns in ((1, 1), (4, 4), (3, 1)):
        for cell in np.ndindex(rows, columns):
            is_inside = [
                (min(y * rows // 40, rows - 1), min(x * columns // 90, columns - 1)) == cell
                for y, x in centres
            ]
            own = codes[is_inside] if any(is_inside) else np.zeros((1, 5))
            expected.append(
                {"max": np.abs(own).max(0), "mean": own.mean(0), "sum": own.sum(0)}[pooling]
            )
    assert_allclose(pool(codes, centres, (40, 90), (1, 4, "3x1"), pooling), expected, atol=1e-12)


@pytest.mark.parametrize("coder", [coder for coder in CODERS if coder.pooling != "own"], ids=repr)
@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_fused_pooling_equals_coding_then_pooling(coder, pooling):
    features = CodedFeatures(
        descriptor=DenseSIFT(step=3), coder=coder, pooling=pooling, normalisation="none"
    )
    [found] = features.fit(MIXED).descriptor_.describe([PHOTO])
    expected = pool(
        features.coder_.transform(found.values), found.centres, found.shape, pooling=pooling
    )
    assert_allclose(features.transform([PHOTO])[0], expected.ravel(), atol=1e-4)


@pytest.mark.parametrize("coder", CODERS, ids=repr)
@pytest.mark.parametrize(
    "descriptor", [DenseSIFT(), HOG(), WhitenedPatches(), RawPixels(size=4)], ids=repr
)
def test_any_descriptor_goes_through_any_coder(descriptor, coder):
    features = CodedFeatures(descriptor=descriptor, coder=coder, pyramid=(1, 2), pca=12, scales=5)
    vectors = features.fit_transform(MIXED * 3)
    assert vectors.shape == (12, features.length(PHOTO))
    assert_allclose(np.linalg.norm(vectors[0]), 1, rtol=1e-5)
    assert np.isfinite(vectors).all()
    assert not hasattr(descriptor, "whitening_")
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(MIXED[2:3]), vectors[2:3])


def test_a_region_of_a_fisher_vector_is_the_mean_of_its_codes():
    features = CodedFeatures(
        descriptor=HOG(), coder=FisherVector(atoms=4), pyramid=(1, "1x3"), normalisation="none"
    )
    [found] = features.fit(MIXED).descriptor_.describe([PHOTO])
    expected = pool(
        features.coder_.transform(found.values), found.centres, found.shape, (1, "1x3"), "mean"
    )
    assert_allclose(features.transform([PHOTO])[0], expected.ravel(), atol=1e-4)


def test_the_normalisations():
    def vector(how):
        features = CodedFeatures(
            descriptor=HOG(), coder=VLAD(atoms=2), pyramid="1x2", normalisation=how
        )
        return features.fit(MIXED).transform([PHOTO])[0].reshape(2, 2, 36)

    def unit(values, axis):
        return values / np.sqrt(np.square(values).sum(axis=axis, keepdims=True))

    raw = vector("none")
    root = np.sign(raw) * np.sqrt(np.abs(raw))
    assert_allclose(vector("l1"), raw / np.abs(raw).sum(), atol=1e-6)
    assert_allclose(vector("l2"), unit(raw, None), atol=1e-6)
    assert_allclose(vector("root"), unit(root, (1, 2)) / 2**0.5, atol=1e-6)
    assert_allclose(vector("intra"), unit(root, 2) / 2, atol=1e-6)


def test_the_pyramid_match_kernel_counts_new_matches_at_each_level():
    features = CodedFeatures(
        descriptor=HOG(), coder=VectorQuantiser(atoms=6), pooling="sum", normalisation="none"
    )
    counts = features.fit_transform(MIXED[:2]).reshape(2, 21, 6)
    shares = counts / counts[:, :1].sum(axis=2, keepdims=True)
    whole, halves, quarters = (level.sum() for level in np.split(shares.min(axis=0), [1, 5]))
    expected = quarters + (halves - quarters) / 2 + (whole - halves) / 4
    assert_allclose(pyramid_match_kernel(counts), [[1, expected], [expected, 1]], rtol=1e-5)
    weighted = clone(features).set_params(pooling="match").fit_transform(MIXED[:2])
    assert_allclose(kernel_matrix(weighted, kernel="intersection")[0, 1], expected, rtol=1e-5)


def test_the_codes_of_many_images_never_exist_at_once():
    coder = VectorQuantiser(atoms=500, assignment="triangle")
    features = CodedFeatures(
        descriptor=WhitenedPatches(step=1), coder=coder, pyramid=1, samples=4000
    )
    features.fit([PHOTO]).transform([PHOTO])
    tracemalloc.start()
    features.transform([PHOTO[:60, :60]] * 100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # All codes would take 600 MB.


def test_a_pipeline_with_a_coder_is_a_method():
    features = CodedFeatures(descriptor=HOG(size=32, cell=4), coder=LLC(atoms=16), pyramid=(2,))
    fitted = ImageClassifier(method=make_pipeline(features, KNNClassifier(1))).fit(
        IMAGES[:100], LABELS[:100]
    )
    [step] = fitted.model_.members[0].extractor.steps
    assert (step.coder.atoms, step.descriptor.cell, step.pca, step.normalised_by) == (
        16,
        4,
        None,
        "l2",
    )
    assert fitted.score(IMAGES[100:200], LABELS[100:200]) > 0.7


def test_tokens_are_the_default_classifiers_and_save_into_a_model(tmp_path):
    weights = weights_or_skip(DEFAULT_BACKBONE)
    assert BackboneTokens().size == 224
    photo = PHOTO[:56, :56].copy()
    [found] = BackboneTokens(size=56, depth="middle").fit([photo]).describe([photo])
    grid = pool(found.values, found.centres, found.shape, [4], "mean").ravel()
    theirs = ViewNetwork(weights, 56)(torch.from_numpy(photo))["grid_middle"]
    assert np.corrcoef(grid, theirs)[0, 1] > 0.97
    method = "tokens:size=56,depth=middle+vlad:atoms=4"
    fitted = ImageClassifier(method=method).fit(IMAGES[:100], LABELS[:100])
    fitted.save(tmp_path / "m")
    assert fitted.estimate_["accuracy"] > 0.7
    assert DEFAULT_BACKBONE in load(tmp_path / "m").backbone
    assert_array_equal(
        load(tmp_path / "m").predict_proba(IMAGES[:9]), fitted.predict_proba(IMAGES[:9])
    )


def test_a_sift_atom_is_drawn_along_its_edges():
    upright = np.tile(np.arange(64) // 4 % 2 * 255, (64, 1)).astype(np.uint8)
    features = CodedFeatures(descriptor=DenseSIFT(), coder=VectorQuantiser(atoms=1)).fit([upright])
    cell = np.asarray(dictionary_picture(features).convert("L"))[13:24, 13:24]
    assert cell[:, 5].min() > 100
    assert not cell[5, :4].any()
    with pytest.raises(TellapartError, match="before fitting"):
        dictionary_picture(clone(features))


def test_without_weights_the_default_codes_and_says_so(tmp_path):
    write_classes(tmp_path / "data", {"zero": 0, "one": 1}, 8)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none")}
    result = tellapart("train", tmp_path / "data", "-o", tmp_path / "run", env=offline)
    summary = json.loads((tmp_path / "run/summary.json").read_text(encoding="utf-8"))
    assert "could not be downloaded" in result.stderr
    assert any("No pretrained weights are used" in note for note in summary["notes"])
    assert summary["backbone"] is None
    assert {"ridge", "rootsift", "triangle"} <= {
        row["name"].split(":")[0].split("+")[0] for row in summary["candidates"]
    }
    assert (
        tellapart("predict", tmp_path / "run", tmp_path / "data/one", env=offline).stdout.count(
            ",one,"
        )
        == 8
    )


def test_a_default_pipeline_that_does_not_suit_is_left_out():
    fitted = ImageClassifier(backbone=None, size=32).fit(IMAGES[[0, 1]], [0, 1])
    assert fitted.predict(IMAGES[[0, 1]]).tolist() == [0, 1]
    hurried = ImageClassifier(5, backbone=None, method=["default", "bayes"]).fit(
        IMAGES[:40], LABELS[:40]
    )
    assert sum("was not tried" in note for note in hurried.summary_["notes"]) == 2


def test_python_warns_when_it_goes_on_without_weights(monkeypatch):
    def unavailable(*_):
        raise WeightsUnavailableError("No network.")

    monkeypatch.setattr("tellapart.search.workbench.find_weights", unavailable)
    with pytest.warns(UserWarning, match="without pretrained weights. No network"):
        ImageClassifier(5).fit(IMAGES[:20], LABELS[:20])
    for asked in ({"method": "ridge"}, {"backbone": "resnet18"}):
        with pytest.raises(WeightsUnavailableError):
            ImageClassifier(**asked).fit(IMAGES[:20], LABELS[:20])
