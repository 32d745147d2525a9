"""What users bring, and the score that each case must get."""

import os
import shutil

import numpy as np
import pytest
from conftest import DIGITS, digits, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tellapart import ImageClassifier, TellapartError
from tellapart.features.extractor import Extractor
from tellapart.search import budget, view_reader

IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target


def fit(images, labels, groups=None, **options):
    return ImageClassifier(method="ridge", backbone=None, **{"size": 64} | options).fit(
        images, labels, groups
    )


def per_class(summary, which="test"):
    return {row["name"]: row for row in summary[f"{which}_details"]["classes"]}


def test_the_estimate_holds_on_new_images():
    order = np.random.default_rng(0).permutation(len(LABELS))
    model = fit(IMAGES[order[:150]], LABELS[order[:150]])
    fresh = model.score(IMAGES[order[150:]], LABELS[order[150:]])
    assert model.estimate_["low"] < fresh < model.estimate_["high"]
    assert fresh > 0.9
    assert model.predict_proba(IMAGES[order[150:]]).max(axis=1).mean() == pytest.approx(
        fresh, abs=0.04
    )


@pytest.mark.parametrize("most_for_dual", [3000, 100])
def test_shuffled_labels_score_at_chance(monkeypatch, most_for_dual):
    monkeypatch.setattr(view_reader, "MOST_FOR_DUAL", most_for_dual)
    rng = np.random.default_rng(0)
    models = [fit(IMAGES[:200], rng.permutation(200) % 2) for _ in range(8)]
    assert np.mean([model.estimate_["accuracy"] for model in models]) == pytest.approx(
        0.5, abs=0.05
    )


@pytest.mark.parametrize("most_for_dual", [3000, 100])
def test_related_images_share_a_fold(monkeypatch, most_for_dual):
    monkeypatch.setattr(view_reader, "MOST_FOR_DUAL", most_for_dual)
    rng = np.random.default_rng(0)
    groups = np.arange(60).repeat(4)
    scenes = rng.integers(250, size=(60, 16, 16), dtype=np.uint8)[groups]
    frames = scenes + rng.integers(5, size=scenes.shape, dtype=np.uint8)
    assert fit(frames, groups % 2, find_groups=False).estimate_["accuracy"] > 0.8
    assert fit(frames, groups % 2, groups, find_groups=False).estimate_["low"] < 0.5
    assert fit(scenes, groups % 2, find_groups=False).estimate_["low"] < 0.5  # Exact copies.
    found = fit(frames, groups % 2).summary_
    assert found["estimate"]["low"] < 0.5 < 0.8 < found["grouping"]["ungrouped_accuracy"]
    assert found["grouping"]["groups"] == 60


def test_the_primal_form_is_as_good_as_the_dual(monkeypatch):
    dual = fit(IMAGES[:800], LABELS[:800])
    monkeypatch.setattr(view_reader, "MOST_FOR_DUAL", 300)
    primal = fit(IMAGES[:800], LABELS[:800])
    assert (
        sum(primal.summary_["counts"].values())
        == primal.summary_["estimate_details"]["images"]
        == 800
    )
    assert (primal.predict(IMAGES[800:]) == dual.predict(IMAGES[800:])).mean() > 0.97
    assert primal.estimate_["accuracy"] == pytest.approx(dual.estimate_["accuracy"], abs=0.015)


def test_a_set_too_large_for_the_cache_stores_reduced_views(monkeypatch, cache_folder):
    monkeypatch.setattr(view_reader, "MOST_FOR_DUAL", 50)
    monkeypatch.setenv("TELLAPART_CACHE_GB", "0.001")
    first = fit(IMAGES[:400], LABELS[:400])
    assert len(list(cache_folder.glob("??/*"))) == 400
    monkeypatch.setattr("tellapart.data.conversion.Conversion.__call__", None)
    assert fit(IMAGES[:400], LABELS[:400]).estimate_ == pytest.approx(first.estimate_, abs=0.005)


def test_a_rare_class_is_still_predicted():
    model = fit(np.concatenate([digits(3, 95), digits(8, 5)]), [3] * 95 + [8] * 5)
    assert (model.predict(digits(8, 100, 5)) == 8).mean() > 0.6
    assert (model.predict(digits(3, 80, 95)) == 3).mean() > 0.9
    assert model.summary_["estimate_details"]["majority_baseline"] == 0.95


def test_mirror_images_and_marks_at_the_far_ends():
    rng = np.random.default_rng(0)
    images = rng.integers(60, size=(60, 20, 600), dtype=np.uint8)
    images[:, 5:15, :20] = 255
    labels = np.arange(60) % 2
    images[labels == 1] = images[labels == 1, :, ::-1]
    assert fit(images[:20], labels[:20]).score(images[20:], labels[20:]) == 1


def test_brightness_tells_deep_images_apart_after_saving(tmp_path):
    from tellapart import load

    labels = np.arange(40) % 2
    noise = np.random.default_rng(0).integers(100, size=(40, 16, 16))
    images = (noise + 20_000 + 100 * labels[:, None, None]).astype(np.uint16)
    fit(images[:20], labels[:20]).save(tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(images[20:]), labels[20:])


@pytest.mark.filterwarnings("error")
def test_one_image_per_class_trains_and_says_so():
    model = fit(IMAGES[:3], LABELS[:3])
    assert model.estimate_ is None
    assert_array_equal(model.predict(IMAGES[:3]), LABELS[:3])


def test_a_class_of_one_image_is_trained_but_not_measured():
    model = fit(np.concatenate([digits(0, 9), digits(1, 9), digits(4, 1)]), [0] * 9 + [1] * 9 + [4])
    assert model.predict(digits(4, 1)) == [4]
    assert per_class(model.summary_, "estimate")["4"]["recall"] is None
    assert any("not measured" in note and "4" in note for note in model.summary_["notes"])


@pytest.mark.filterwarnings("error")
def test_identical_images_give_even_odds():
    model = fit(np.zeros((6, 8, 8), np.uint8), [0, 1] * 3)
    assert model.estimate_ is None
    assert_allclose(model.predict_proba(IMAGES[:2]), 0.5, atol=1e-6)


def test_one_class_is_refused(run_on, tmp_path):
    with pytest.raises(TellapartError, match=r"Labels are missing.*only the class cat"):
        run_on(write_classes(tmp_path, {"cat": 0}))


def test_test_classes_are_matched_by_name(run_on, tmp_path):
    write_classes(tmp_path / "train", {"0": 0, "90": 1, "180": 2, "270": 3}, 20)
    write_classes(tmp_path / "test", {"0": 0, "270": 3, "45": 4}, 5, start=20)
    summary = run_on(tmp_path)
    assert summary["classes"] == ["0", "90", "180", "270"]
    assert summary["test"]["accuracy"] == pytest.approx(10 / 15)
    assert per_class(summary)["180"]["recall"] is None
    assert not per_class(summary)["45"]["trained"]


def test_the_test_split_steers_nothing(run_on, tmp_path):
    write_classes(tmp_path / "train", {"a": 3, "b": 8}, 20)
    alone = run_on(tmp_path / "train")
    write_classes(tmp_path / "test", {"a": 8, "b": 3}, 20, start=20)
    misled = run_on(tmp_path)
    assert misled["test"]["accuracy"] < 0.2
    assert misled["estimate"] == alone["estimate"]
    assert [c["weight"] for c in misled["candidates"]] == [c["weight"] for c in alone["candidates"]]


def test_a_validation_split_gives_the_estimate(run_on, tmp_path):
    write_classes(tmp_path / "train", {"a": 0, "b": 1}, 20)
    write_classes(tmp_path / "val", {"a": 1, "b": 0}, 50, start=20)
    summary = run_on(tmp_path)
    assert summary["estimate_details"]["origin"] == "validation"
    assert summary["estimate"]["accuracy"] < 0.1


def test_leaks_and_conflicts_are_reported_and_left_out(run_on, tmp_path):
    write_classes(tmp_path / "train", {"a": 0, "b": 1}, 10)
    write_classes(tmp_path / "test", {"a": 0, "b": 1}, 5, start=10)
    shutil.copy(tmp_path / "train/a/0.png", tmp_path / "test/a/copy.png")
    shutil.copy(tmp_path / "train/a/1.png", tmp_path / "train/b/twin.png")
    (tmp_path / "train/a/2.png").rename(tmp_path / "train/a/p7_x.png")
    (tmp_path / "test/a/10.png").rename(tmp_path / "test/a/p7_y.png")
    summary = run_on(tmp_path, groups=r"(p\d+)_")
    assert {file["path"] for file in summary["skipped"]} == {"test/a/copy.png", "test/a/p7_y.png"}
    assert summary["test_details"]["images"] == 9
    assert any("two classes" in note and "twin.png" in note for note in summary["notes"])


def test_unreadable_and_many_page_files_are_listed(run_on, tmp_path):
    write_classes(tmp_path, {"a": 0, "b": 1})
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(99, 99), dtype=np.uint8))
    noise.save(tmp_path / "a/cut.jpg")
    (tmp_path / "a/cut.jpg").write_bytes((tmp_path / "a/cut.jpg").read_bytes()[:2000])
    (tmp_path / "b/page.jpg").write_text("<html>404</html>")
    (tmp_path / "b/gone.png").symlink_to("nowhere")
    noise.save(tmp_path / "b/stack.tif", save_all=True, append_images=[noise])
    summary = run_on(tmp_path)
    assert summary["counts"] == {"a": 6, "b": 7}
    assert {file["path"] for file in summary["skipped"]} == {
        "a/cut.jpg",
        "b/page.jpg",
        "b/gone.png",
    }
    assert any("first page" in note and "stack.tif" in note for note in summary["notes"])


def test_a_folder_that_cannot_be_listed_is_reported(run_on, tmp_path, monkeypatch):
    write_classes(tmp_path, {"a": 0, "b": 1, "b/locked": 2})
    scan = os.scandir

    def refusing(path):
        if str(path).endswith("locked"):
            raise PermissionError
        return scan(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert [file["path"] for file in run_on(tmp_path)["skipped"]] == ["b/locked"]


def test_a_budget_picks_the_size_or_names_the_time(monkeypatch):
    def seconds(extractor: Extractor, *_):
        return extractor.conversion.size * 10

    monkeypatch.setattr(budget, "reading_seconds", seconds)
    sizes = [
        fit(IMAGES[:30], LABELS[:30], size=None, budget=b).summary_["size"] for b in (3000, 1500)
    ]
    assert sizes == [224, 112]
    with pytest.raises(TellapartError, match=r"at least 12\d\d s"):
        fit(IMAGES[:30], LABELS[:30], size=None, budget=500)
