"""Metrics, decisions and groups through `ImageClassifier` and the commands."""

import json
import shutil

import numpy as np
import pytest
from conftest import DIGITS, QUICK, contents, rows, scenes, summary, tellapart
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit

from tellapart import ImageClassifier, TellapartError, load
from tellapart.data.costs import read_costs

RNG = np.random.default_rng(0)
ORDER = RNG.permutation(1797)
IMAGES = (
    (DIGITS.images[ORDER] * 12 + RNG.normal(30, 40, (1797, 8, 8))).clip(0, 255).astype(np.uint8)
)
LABELS = np.where(np.isin(DIGITS.target[ORDER], [3, 8]), "bad", "good")
OLD, NEW = slice(500), slice(500, None)


def fit(**options):
    options = {"method": "ridge", "backbone": None, "size": 32} | options
    return ImageClassifier(**options).fit(IMAGES[OLD], LABELS[OLD])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, lines = tmp_path_factory.mktemp("parts"), ["path,label,split,group,Site"]
    for row in np.lexsort((np.arange(700), LABELS[:700], np.arange(700) >= 400)).tolist():
        split, label = "train" if row < 400 else "test", LABELS[row]
        name = f"{split}/{label}/{split}{label}{len(lines) // 2}_{row}.png"
        (root / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[row]).save(root / "data" / name)
        lines.append(
            f"{name},{label},{split},{name.rpartition('_')[0]},{'north' if row % 3 else 'south'}"
        )
    (root / "data/labels.csv").write_text("\n".join(lines))
    tellapart(
        "train", root / "data/labels.csv", "-o", root / "run", *QUICK, "--by", "site", "--folds", 4
    )
    return root / "run"


@pytest.fixture
def copy(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


@pytest.mark.parametrize("method", ["ridge", "pixels+knn"])
def test_the_metric_steers_the_choice_and_the_rule(method):
    size = 32 if method == "ridge" else None
    names = "accuracy", "balanced-accuracy", "auc", "recall@0.05"
    plain, balanced, auc, alarmed = models = [
        fit(method=method, metric=name, size=size) for name in names
    ]
    assert tuple(model.summary_["estimate_details"]["metric"] for model in models) == names
    is_bad = LABELS[NEW] == "bad"
    found = [model.predict(IMAGES[NEW]) == "bad" for model in (plain, balanced, alarmed)]
    assert found[1][is_bad].mean() > found[0][is_bad].mean()
    assert 0.005 < found[2][~is_bad].mean() <= 0.05
    chosen = [[one["weight"] for one in model.summary_["candidates"]] for model in (plain, auc)]
    assert chosen[0] != chosen[1]
    headline = auc.summary_["estimate_details"]["headline"]
    fresh = metrics.roc_auc_score(is_bad, auc.predict_proba(IMAGES[NEW])[:, 0])
    assert headline["low"] < fresh < headline["high"]


def test_too_few_images_promise_nothing():
    model = fit(metric="recall@0.001")
    assert model.summary_["decision"]["threshold"] is None
    assert any("at least 2,995" in note for note in model.summary_["notes"])


@pytest.mark.parametrize("method", ["ridge", "pixels+bayes"])
def test_any_splitter_says_what_is_held_out(method):
    splitter = PredefinedSplit(np.where(np.arange(500) < 120, 0, -1))
    details = fit(method=method, cv=splitter).summary_["estimate_details"]
    assert [row["images"] for row in details["classes"]] == np.unique(
        LABELS[:120], return_counts=True
    )[1].tolist()
    with pytest.raises(TellapartError, match="takes no folds"):
        fit(method="mlp", cv=3)


def test_priors_change_the_probabilities_and_a_reset_undoes_all(tmp_path):
    model = fit().model_
    few = np.flatnonzero((LABELS[NEW] == "good") | (np.arange(1297) < 200))
    images, share = IMAGES[NEW][few], np.mean(LABELS[NEW][few] == "bad")
    priors = model.estimate_priors(images)
    assert priors[0] == pytest.approx(share, abs=0.03)
    model.decide(priors=priors).decide(abstain_below=0.8).save(tmp_path)
    shifted, plain = load(tmp_path), model.predict_proba(images)
    expected = plain * priors / model.calibration.priors
    expected /= expected.sum(axis=1, keepdims=True)
    assert_allclose(shifted.predict_proba(images), expected)
    assert_array_equal(
        [label is None for label in shifted.predict(images)], expected.max(axis=1) < 0.8
    )
    assert_array_equal(shifted.decide(reset=True).predict(images), model.predict(images))


@pytest.mark.parametrize("method", ["ridge", "hog+svm", "cnn:steps=60"])
def test_other_pictures_are_unfamiliar_and_few_of_its_own(method):
    clean = (DIGITS.images[ORDER] * 15).astype(np.uint8)
    options = {"backbone": None, "size": 32} if method == "ridge" else {}
    model = ImageClassifier(method=method, **options).fit(clean[OLD], DIGITS.target[ORDER][OLD])
    own, others = (
        np.mean([one.unfamiliar for one in model.classify(x)])
        for x in (clean[NEW], scenes(50, RNG))
    )
    assert 0.005 < own < 0.12 < 0.8 < others


def test_scores_by_column_and_by_group_match_the_predictions(run):
    details, data = summary(run)["test_details"], run.parent / "data"
    table = rows(tellapart("predict", run, data / "test", "--groups", r"/(\w+)_"))
    south = [
        f"/{r['label']}/" in r["path"]
        for r in table
        if int(r["path"].rpartition("_")[2][:-4]) % 3 == 0
    ]
    [_, theirs] = details["by"]["site"]
    assert (theirs["value"], theirs["images"], theirs["accuracy"]["value"]) == (
        "south",
        100,
        pytest.approx(np.mean(south)),
    )
    verdicts = {row["group"]: row["group_label"] in row["group"] for row in table}
    assert details["per_group"]["images"] == len(verdicts)
    assert details["per_group"]["accuracy"]["value"] == pytest.approx(
        np.mean(list(verdicts.values()))
    )
    assert set(np.load(run / "state/held_out.npz")["folds"]) == {0, 1, 2, 3}


def test_decide_changes_the_model_and_its_report_and_keeps_its_state(run, copy):
    before, test = summary(copy), run.parent / "data/test"
    assert "at least 90%" in tellapart("decide", copy, "--recall", 0.9, "--coverage", 0.95).stdout
    counts = [one["test_details"]["detection"]["counts"] for one in (before, summary(copy))]
    assert counts[1]["fp"] > counts[0]["fp"]
    answers = [
        json.loads(line) for line in tellapart("predict", copy, test, "--json").stdout.splitlines()
    ]
    assert sum(one["label"] == "bad" for one in answers) == counts[1]["tp"] + counts[1]["fp"]
    assert (
        np.mean([any(f"/{name}/" in one["path"] for name in one["labels"]) for one in answers])
        > 0.9
    )
    assert "trained on all" in tellapart("evaluate", copy, test.parent / "train", expect=2).stderr
    assert "scored 3 times" in tellapart("decide", copy, "--reset").stderr
    assert summary(copy)["estimate"] == before["estimate"]
    assert summary(copy)["test"] == before["test"]


def test_images_that_set_a_threshold_are_no_longer_a_test(run, copy):
    test = run.parent / "data/test"
    tellapart("decide", copy, "--false-alarms", 0.1, "--on", test)
    assert 0 < np.mean(load(copy).predict(sorted(test.glob("good/*"))) == "bad") <= 0.1
    assert "trained on all" in tellapart("evaluate", copy, test, expect=2).stderr
    assert summary(copy)["test"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--false-alarms", 0.001), "at least 2,995 held-out images or groups other than bad"),
        (("--priors", "ugly=0.5"), "no class ugly"),
        (("--priors", "bad"), "takes shares such as"),
        (("--costs", "nowhere.csv"), "nowhere.csv"),
    ],
)
def test_a_refused_decision_changes_nothing(copy, options, message):
    before = contents(copy)
    assert message in tellapart("decide", copy, *options, expect=2).stderr
    assert contents(copy) == before


def test_compare_tells_a_worse_model(run, copy, tmp_path):
    tellapart("decide", copy, "--threshold", 0.001, "-o", tmp_path / "worse")
    result = tellapart(
        "compare", copy, tmp_path / "worse", run.parent / "data/labels.csv", "--json"
    )
    figures = json.loads(result.stdout)
    assert figures["models"][0]["accuracy"] == pytest.approx(summary(run)["test"]["accuracy"])
    assert figures["p_value"] < 0.001 < figures["low"]


@pytest.mark.parametrize(
    "text",
    [
        ",ok,bad\nok,0,0.5\nbad,20,0",
        "\ufeffCosts in euros\r\n\r\ntruth; BAD ;Ok\r\n;;\r\nBad;;20\r\nok;0,5;\r\n",
        "note,bad,truth,ok\nrare,0,bad,20\n,0.5,ok,0",
        "\tok\tbad\t\nok\t0\t.5\nbad\t2e1",
    ],
)
def test_a_cost_table_as_people_save_it(tmp_path, text):
    (tmp_path / "c.csv").write_text(text.replace("ok", "okay").replace("Ok", "Okay"), "utf-8")
    assert_array_equal(read_costs(tmp_path / "c.csv", ["okay", "bad"]), [[0, 0.5], [20, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column for a, b"),
        ("0,1\n1,0", "no column for a, b"),
        (",a,b\na,0,1", "no row for the true class b"),
        (",a,b,a\na,0,1,1\nb,1,0,1", "each answer once"),
        (",a,b\na,0,1\nc,1,0", "line 3: the model has no class 'c'"),
        (",a,b\na,0,1\na,0,1", "has a row already"),
        (",a,b\na,0,\nb,1,0", "line 2: the cost '' is not"),
        (",a,b\na,0,nan\nb,1,0", "not a plain number"),
        (",a,b\na,0,1,5\nb,1,0", "more cells"),
        (";a;b\na;0;1.000\nb;1;0", "thousands or decimals"),
    ],
)
def test_a_malformed_cost_table_names_the_cause(tmp_path, text, message):
    (tmp_path / "c.csv").write_text(text)
    with pytest.raises(TellapartError, match=message):
        read_costs(tmp_path / "c.csv", ["a", "b"])
