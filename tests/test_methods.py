"""`--method`: its names, its choice among settings, and its model files."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import DIGITS, tellapart, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from tellapart import ImageClassifier, TellapartError, load
from tellapart.classifiers import KNNClassifier, LinearClassifier, TunedClassifier
from tellapart.evaluation.folds import FoldPlan
from tellapart.evaluation.selection import chance_when_picking
from tellapart.features import HOG, LBP, RawPixels
from tellapart.model.archive import to_bytes
from tellapart.model.onnx_form import onnx_form
from tellapart.search.grammar import parse
from tellapart.search.menu import HEADS

IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
NEW = slice(300, 500)
METHODS = [
    *(name for name in HEADS if name != "adaboost"),
    "adaboost:max_depth=6,n_estimators=10,30",
    "hog+colour:space=hue+lbp+knn",
    "rootsift+kernel-svm:kernel=chi2",
    "patches+polar+bayes:covariance=separate",
    "sift+softmax:penalty=elasticnet,solver=sgd",
    "svm:loss=hinge,standardize=false",
    "bow:atoms=64,assignment=tree,pyramid=1,2",
    "spm:atoms=32,assignment=soft",
    "triangle:atoms=32,samples=5000",
    "scspm:atoms=32,batches=5,samples=5000",
    "pixels+lcc:atoms=128+softmax",
    "hog+llc:atoms=32,samples=5000+knn",
    "supervector:atoms=4,pca=8,samples=5000",
    "vlad:atoms=4,pca=8,samples=5000+colour",
    "fisher:atoms=4,pca=8,samples=5000,pyramid=1,3x1",
    "rbm:atoms=32,steps=100,samples=5000",
    "autoencoder:atoms=32,steps=100,samples=5000",
]


def fit(method, count=300, **options):
    # The first digits come from a few writers, who would make a few large groups.
    return ImageClassifier(method=method, find_groups=False, **options).fit(
        IMAGES[:count], LABELS[:count]
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_method_learns_and_its_file_gives_the_same_answers(method, tmp_path):
    fitted = fit(method)
    assert fitted.estimate_["accuracy"] > 0.8
    assert fitted.score(IMAGES[NEW], LABELS[NEW]) > 0.6
    fitted.save(tmp_path / "m")
    probabilities = load(tmp_path / "m").predict_proba(IMAGES[NEW])
    assert_array_equal(probabilities, fitted.predict_proba(IMAGES[NEW]))
    assert_allclose(fitted.predict_proba(IMAGES[300:301]), probabilities[:1], atol=1e-4)


def test_the_winners_name_trains_the_same_model_again():
    first = fit("hog+knn")
    again = fit(first.summary_["method"])
    assert len(first.summary_["candidates"]) > 30
    assert len(again.summary_["candidates"]) == 1
    assert_array_equal(again.predict_proba(IMAGES[NEW]), first.predict_proba(IMAGES[NEW]))


@pytest.mark.parametrize(
    "head", [KNNClassifier(4, metric="l1"), LinearClassifier(standardize=False, alpha=0.01)]
)
def test_a_pipeline_is_saved_as_it_would_predict(head):
    pipeline, even = (
        make_pipeline(HOG(size=8, cell=2), head),
        np.argsort(LABELS[:400], kind="stable"),
    )
    even = np.concatenate([even[LABELS[even] == digit][:30] for digit in range(10)])
    model = ImageClassifier(method=pipeline).fit(IMAGES[even], LABELS[even])
    expected = pipeline.fit(IMAGES[even], LABELS[even]).predict(IMAGES[500:900])
    assert np.mean(model.predict(IMAGES[500:900]) == expected) > 0.99


def test_a_pipeline_may_hold_a_union_and_a_grid():
    features = make_union(RawPixels(grey=True), LBP())
    tuned = TunedClassifier(KNNClassifier(metric="l1"), {"n_neighbors": [2, 4]})
    names = [row["name"] for row in fit(make_pipeline(features, tuned)).summary_["candidates"]]
    assert [parse(name)[-1].options["n_neighbors"] for name in names] == [[2], [4]]
    assert all("metric=l1" in name and "+lbp:" in name for name in names)


@pytest.mark.parametrize(
    ("methods", "winner"),
    [(["colour+bayes", "knn"], "pixels+knn"), (["colour+knn", "ridge"], None)],
)
def test_the_best_of_several_is_kept(methods, winner):
    summary = fit(methods, backbone=None).summary_
    assert (summary["method"] and summary["method"].split(":")[0]) == winner
    assert summary["estimate"]["accuracy"] > 0.9


def test_the_estimate_takes_off_the_luck_of_choosing_among_many():
    rng, estimates, winners = np.random.default_rng(0), [], []
    for _ in range(12):
        fitted = ImageClassifier(method="knn").fit(IMAGES[:200], rng.permutation(200) % 2)
        estimates.append(fitted.estimate_["accuracy"])
        winners.append(max(row["score"] for row in fitted.summary_["candidates"]))
    assert 0.46 < np.mean(estimates) < min(0.54, np.mean(winners) - 0.02)


def test_picking_the_best_coin_is_corrected_to_a_half():
    rng, chances = np.random.default_rng(0), []
    for _ in range(20):
        right = rng.integers(2, size=(100, 200))
        chances.append(chance_when_picking(right, 1 - right, np.arange(200), rng).mean())
    assert right.mean(axis=1).max() > 0.56
    assert np.mean(chances) == pytest.approx(0.5, abs=0.02)


def test_folds_keep_groups_whole_and_classes_even():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(60), 3))
    truth = groups % 4
    plan = FoldPlan.of(truth, groups, np.zeros(180, bool)).dealt(truth, 5, rng)
    assert sorted(np.concatenate([rows for _, rows in plan.splits()])) == list(range(180))
    for training, held_out in plan.splits():
        assert not set(groups[training]) & set(groups[held_out])
        assert np.bincount(truth[held_out]).tolist() == [9] * 4


@pytest.mark.parametrize("method", HEADS)
def test_tiny_and_blank_sets_still_give_a_model(method):
    lone = fit(method, 3)
    assert lone.estimate_ is None
    assert lone.predict(IMAGES[:3]).tolist() == [0, 1, 2]
    assert fit(method, 11).summary_["estimate_details"]["images"] == 2
    blank = ImageClassifier(method=f"hog+{method}").fit(
        0 * IMAGES[:8] + np.arange(8, dtype=np.uint8)[:, None, None], [0, 1] * 4
    )
    assert np.isfinite(blank.predict_proba(IMAGES[:2])).all()


def test_a_spent_budget_ends_the_search(monkeypatch):
    monkeypatch.setattr("tellapart.search.trials._TRIALS_IN_RESERVE", 1e12)
    summary = fit("knn", budget=100).summary_
    assert len(summary["candidates"]) == 1
    assert "To keep to the budget" in summary["notes"][-1]
    with pytest.raises(TellapartError, match="too small"):
        fit("knn", budget=1e-3)


def test_names_may_be_typed_loosely():
    assert parse(" HOG: Cell=4 + Color + Kernel_SVM:c=1e+1,100") == parse(
        "hog:cell=4+colour+kernel-svm:C=10,100"
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("hgo+svm", "Did you mean hog"),
        ("knn:kk=3", "not an option of knn"),
        ("knn:3", "NAME=VALUE"),
        ("knn:k=0", "at least 1"),
        ("knn:k=999", "only 240 samples in a fold"),
        ("knn+svm", "2 classifiers"),
        ("hog:cell=4,8", "one cell"),
        ("sift:patch=64", "smaller than one patch"),
        ("hog:size=none", "size"),
        ("patches+kernel-svm:kernel=chi2", "Negative"),
        ("", "not a method"),
        ("ridge+svm", "whole method"),
        ("vlad:pooling=max", "says how it pools"),
        ("llc:pyramid=2x0", "lists grids"),
        ("pixels+llc", "1,024 atoms from only 300 samples"),
        ("fisher:atoms=100000,pyramid=30", "features of 300 images would need"),
        ("scspm:atoms=9000000", "9,000,000 atoms would need"),
        (make_pipeline(StandardScaler(), KNNClassifier()), "cannot hold StandardScaler"),
    ],
)
def test_a_bad_method_is_named(method, message):
    with pytest.raises(TellapartError, match=message):
        fit(method)


def test_features_too_large_for_memory_are_refused_with_their_size(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 2e9}))
    with pytest.raises(TellapartError, match=r"1,048,576 features of 300 images would need 3.8 GB"):
        fit("pixels:size=1024")


def test_a_method_has_no_onnx_form():
    with pytest.raises(TellapartError, match=r"pixels\+knn.* no ONNX form"):
        onnx_form(fit("knn:k=1,metric=l2").model_)


@pytest.mark.parametrize("method", [*METHODS[:2], *METHODS[4:9], METHODS[11], *METHODS[-3:-1]])
def test_no_part_of_a_file_is_trusted(method, tmp_path):
    """Kernels check no bounds, so an array of the wrong shape or range must fail at load."""
    with zipfile.ZipFile(io.BytesIO(to_bytes(fit(method, 60).model_))) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for name in (name for name in parts if name.endswith(".npy") and "familiar" not in name):
        array = np.load(io.BytesIO(parts[name]))
        for wrong in (array[..., :-1], array.astype(np.int64) + 10**9):
            np.save(edited := io.BytesIO(), wrong)
            with zipfile.ZipFile(tmp_path / "m", "w") as archive:
                for part, content in (parts | {name: edited.getvalue()}).items():
                    archive.writestr(part, content)
            with pytest.raises(TellapartError, match="damaged"):
                load(tmp_path / "m")


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parent.glob("stored/format-2*.tellapart")),
    ids=lambda path: path.stem,
)
def test_format_2_files_still_give_their_answers(path):
    expected = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    assert_allclose(load(path).predict_proba(IMAGES[1000:1010]), expected, atol=0.01)


def test_the_commands(tmp_path):
    write_classes(tmp_path / "data/train", {"zero": 0, "one": 1}, 10)
    write_classes(tmp_path / "data/test", {"zero": 0, "one": 1}, 3, start=10)
    (tmp_path / "data/train/one/cut.png").write_bytes(
        (tmp_path / "data/train/one/0.png").read_bytes()[:60]
    )
    trained = tellapart(
        "train",
        tmp_path / "data",
        "-o",
        tmp_path / "run",
        "--method",
        "softmax",
        "--method",
        "colour+knn",
    )
    assert "Method: pixels+softmax:alpha=" in trained.stdout
    assert trained.stderr.count("cut.png") == 1
    assert (tmp_path / "run/report.html").read_text(encoding="utf-8").count("The template of") == 2
    predicted = tellapart(
        "predict",
        tmp_path / "run",
        tmp_path / "data/test/one",
        env={"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert predicted.stdout.count(",one,") == 3
    assert "sklearn" not in predicted.stderr
    assert (
        "Did you mean knn"
        in tellapart("train", tmp_path / "data", "--method", "kn", expect=2, cwd=tmp_path).stderr
    )
    listed = tellapart("methods", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(f"  {name} " in listed.stdout for name in HEADS)
    assert "numpy" not in listed.stderr
    assert "metric" in tellapart("methods", "KNN").stdout


def test_a_second_process_compiles_nothing(tmp_path):
    fit("hog+lbp+knn:k=3,metric=l2", 50).save(tmp_path / "m")
    write_classes(tmp_path, {"zero": 0}, 1)
    logs = [
        tellapart("predict", tmp_path / "m", tmp_path / "zero", env={"NUMBA_DEBUG_CACHE": "1"})
        for _ in range(2)
    ]
    assert "data loaded" in logs[1].stdout
    assert "data saved" not in logs[1].stdout
