"""Small marks in large frames."""

import numpy as np
import pytest
from conftest import scenes, weights_or_skip
from numpy.testing import assert_array_equal
from sklearn.metrics import roc_auc_score

from tellapart import ImageClassifier, TellapartError, load
from tellapart.classifiers.instances import Bags, Whitening
from tellapart.core.settings import DEFAULT_BACKBONE, TILES_BACKBONE
from tellapart.data.source import Content
from tellapart.data.tiling import Tiling


def test_tiles_overlap_and_keep_every_pixel():
    frame = np.random.default_rng(0).integers(256, size=(112, 160, 3), dtype=np.uint8)
    tiles = Tiling(64)(Content.of(frame, ""))
    expected = [frame[y : y + 64, x : x + 64] for y in (0, 48) for x in (0, 48, 96)]
    assert_array_equal(tiles, expected)
    assert Tiling(64, shrink=2)(Content.of(frame, "")).shape == (1, 64, 64, 3)
    assert Tiling(64)(Content.of(frame[:3, :, :1], "")).shape == (3, 64, 64, 3)


def test_whitening_leaves_equal_uncorrelated_features():
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(5000, 4)) @ (np.eye(4) + 0.3) + 7
    whitening = Whitening.of(cells)
    white = (cells - whitening.mean) @ whitening.matrix
    assert np.cov(white.T) == pytest.approx(np.eye(4) / 4, abs=0.01)


@pytest.mark.parametrize(("strength", "low", "high"), [(0.9, 0.95, 1), (0, 0.25, 0.75)])
def test_one_cell_in_hundreds_is_found_and_none_is_imagined(strength, low, high):
    rng, marked = np.random.default_rng(0), np.arange(120) % 2 == 1
    mark = strength * np.linalg.qr(rng.normal(size=(48, 1)))[0][:, 0]
    cells = [rng.normal(0, 0.1, (rng.integers(200, 400), 48)).astype(np.float32) for _ in marked]
    for row in np.flatnonzero(marked):
        cells[row][rng.integers(200)] += mark
    bags, known, new = Bags(cells), np.arange(60), np.arange(60, 120)
    answers = bags.responses(bags.detectors(known, marked[known]), new).sum(axis=1)
    assert low <= roc_auc_score(marked[new], answers) <= high


def test_a_small_mark_is_found_by_the_saved_model(tmp_path):
    weights_or_skip(DEFAULT_BACKBONE), weights_or_skip(TILES_BACKBONE)
    rng, marked = np.random.default_rng(0), np.arange(44) % 2 == 1
    frames = scenes(len(marked), rng, 496)
    for frame in (frames[row] for row in np.flatnonzero(marked)):
        y, x = rng.integers(480, size=2)
        frame[y : y + 9, x : x + 9] = 0
    trained = ImageClassifier(method="tiles", find_groups=False).fit(frames[:30], marked[:30])
    assert trained.estimate_["accuracy"] > 0.9
    trained.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.method == "tiles:shrink=1"
    assert (model.predict(frames[30:]) == marked[30:]).mean() > 0.9
    assert model.predict([frames[31, :300], np.tile(frames[31], (2, 1, 1))])[1]
    with pytest.raises(TellapartError, match="no ONNX form"):
        model.export(tmp_path / "model.onnx")
