import json
from pathlib import Path

import numpy as np
import pytest
from conftest import DIGITS, QUICK, rows, summary, tellapart
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, log_loss

from tellapart import ImageClassifier, TellapartError, load, read_dataset
from tellapart.evaluation.each_label import Thresholds
from tellapart.evaluation.label_measures import measure_labels

IMAGES = (DIGITS.images * 15).astype(np.uint8)
NAMES = ["<b>even", "high", "round"]
MARKS = np.column_stack([DIGITS.target % 2 == 0, DIGITS.target > 4, np.isin(DIGITS.target, [0, 8])])
SETTINGS = {"backbone": None, "size": 64}


def cell(row):
    return "|".join(np.array(NAMES)[MARKS[row]])


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("several"), ["path,label,split"]
    (folder / "img").mkdir()
    for row in range(400):
        Image.fromarray(IMAGES[row]).save(folder / f"img/{row}.png")
        lines.append(f"img/{row}.png,{cell(row)},{'test' if row % 4 == 0 else 'train'}")
    (folder / "labels.csv").write_text("\n".join(lines))
    tellapart("train", folder / "labels.csv", "-o", folder / "run", *QUICK, "--no-find-groups")
    return folder


def test_train_predict_and_evaluate_agree_with_scikit_learn(table, tmp_path):
    figures, tested = summary(table / "run"), np.arange(0, 400, 4)
    paths = [table / f"img/{row}.png" for row in tested]
    lines = tellapart("predict", table / "run", *paths, "--json").stdout.splitlines()
    answers = [json.loads(line) for line in lines]
    probabilities = [[one["probabilities"][name] for name in NAMES] for one in answers]
    given = [[name in one["labels"] for name in NAMES] for one in answers]
    mean = figures["test_details"]["mean_average_precision"]
    assert mean["value"] == pytest.approx(average_precision_score(MARKS[tested], probabilities))
    assert 0.8 < mean["low"] < mean["value"]
    assert figures["test"]["accuracy"] == pytest.approx(accuracy_score(MARKS[tested], given))
    assert figures["estimate"]["low"] < figures["test"]["high"]
    assert figures["counts"]["high"] == np.delete(MARKS[:400, 1], tested).sum()
    tellapart("evaluate", table / "run", table / "labels.csv", "-o", tmp_path / "out")
    assert summary(tmp_path / "out")["test_details"] == figures["test_details"]


def test_the_rows_and_the_folders_hold_each_label(table, tmp_path):
    paths = [table / f"img/{row}.png" for row in (1, 6)]
    answers = rows(tellapart("predict", table / "run", *paths, "--link-to", tmp_path))
    assert [set(one["label"].split("|")) for one in answers] == [{""}, {"<b>even", "high"}]
    placed = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*"))
    assert placed == ["%3Cb%3Eeven/6.png", "_no_label/1.png", "high/6.png"]


def test_a_threshold_can_be_changed_and_the_report_follows(table, visit):
    tellapart("decide", table / "run", "--positive", "high", "--threshold", "0.999")
    assert summary(table / "run")["test_details"]["labels"][1]["threshold"] == 0.999
    page = visit(table / "run", 360)
    assert "<b>even" in page.inner_text("table")
    assert "Missed high" in page.inner_text(".pictures")
    tellapart("decide", table / "run", "--reset")
    assert summary(table / "run")["test_details"]["labels"][1]["threshold"] <= 0.5


def test_what_cannot_be_honoured_is_refused(table, tmp_path):
    result = tellapart("train", table / "labels.csv", "-o", tmp_path, "--method", "knn", expect=2)
    assert "cannot be combined with --method" in result.stderr
    with pytest.raises(TellapartError, match="give a threshold"):
        load(table / "run").decide(recall=0.9)


def test_one_row_per_label_is_the_same_table(table):
    lines = [f"img/{row}.png;{name}" for row in range(9) for name in cell(row).split("|")[::-1]]
    (table / "long.csv").write_text("\n".join(["File;Class", *lines]))
    long = read_dataset(table / "long.csv", multi_label=True)
    assert long.labels == read_dataset(table / "labels.csv").labels[:9]


def test_sets_and_a_matrix_give_the_same_model():
    sets = [set(np.flatnonzero(row)) for row in MARKS[:150]]
    first, second = (ImageClassifier(**SETTINGS).fit(IMAGES[:150], y) for y in (sets, MARKS[:150]))
    assert_array_equal(first.predict(IMAGES[150:250]), second.predict(IMAGES[150:250]))
    assert first.score(IMAGES[150:250], MARKS[150:250]) > 0.75


def test_a_label_on_one_image_or_on_all_still_trains():
    sets = [{"all", str(digit % 2)} for digit in DIGITS.target[:40]]
    sets[0].add("once")
    model = ImageClassifier(**SETTINGS).fit(IMAGES[:40], sets)
    assert model.predict(IMAGES[40:60])[:, 2:].tolist() == [[1, 0]] * 20


def test_shuffled_labels_are_estimated_at_chance():
    marks = np.random.default_rng(0).random((300, 4)) < 0.3
    details = ImageClassifier(**SETTINGS).fit(IMAGES[:300], marks).summary_["estimate_details"]
    assert details["mean_average_precision"]["value"] < details["chance"] + 0.06


def test_thresholds_come_near_the_best_f1_and_an_untrained_label_is_missed():
    rng = np.random.default_rng(0)
    probabilities = rng.beta(0.4, 2, (20_000, 1))
    targets = rng.random((20_000, 1)) < probabilities
    floors = Thresholds.fit(probabilities, targets).set_floors
    best = max(f1_score(targets, probabilities >= cut) for cut in np.arange(0.1, 0.6, 0.05))
    assert f1_score(targets, probabilities >= floors) > best - 0.003
    both, groups = np.hstack([targets, targets])[:500], np.arange(500)
    found = measure_labels("test", probabilities[:500], floors, both, groups, ["a", "b"])
    assert found.log_loss == pytest.approx(log_loss(targets[:500], probabilities[:500]))
    assert (found.labels[1].recall.value, found.labels[1].threshold) == (0, None)


def test_a_stored_file_still_gives_its_answers():
    path = Path(__file__).parent / "stored/format-4-labels.tellapart"
    answers = [one.label for one in load(path).classify(IMAGES[1000:1020])]
    assert answers == json.loads(path.with_suffix(".json").read_bytes())
