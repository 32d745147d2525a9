"""`add`, and what `predict` puts into folders."""

import shutil

import pytest
from conftest import QUICK, contents, rows, summary, tellapart, write_classes

from tellapart import load
from tellapart.data.filing import folder_names, place
from tellapart.data.supplies import Supply, read_together


@pytest.fixture
def run(tmp_path):
    write_classes(tmp_path / "data", {"zero": 0, "one": 1}, 12)
    tellapart("train", tmp_path / "data", "-o", tmp_path / "run", *QUICK)
    return tmp_path / "run"


def test_adding_is_training_on_everything_and_keeps_the_decisions(run, tmp_path):
    tellapart("decide", run, "--abstain-below", "0.6", "--priors", "zero=0.9")
    write_classes(tmp_path / "more", {"Zero": 0}, 5, start=12)
    write_classes(tmp_path / "loose", {"new": 7}, 12)
    tellapart("add", run, tmp_path / "more")
    assert load(run).policy.priors is not None
    result = tellapart("add", run, tmp_path / "loose/new", "--class", "seven")
    assert "Added 12 training images, and the classes seven." in result.stderr
    assert "priors lack the new classes" in result.stderr
    assert load(run).decision.abstain_below == 0.6
    write_classes(tmp_path / "all", {"one": 1, "seven": 7}, 12)
    write_classes(tmp_path / "all", {"zero": 0}, 17)
    tellapart("train", tmp_path / "all", "-o", tmp_path / "whole", *QUICK)
    assert summary(run)["counts"] == {"one": 12, "seven": 12, "zero": 17}
    images = sorted((tmp_path / "all").glob("*/3.png"))
    added, whole = (load(one).predict_proba(images) for one in (run, tmp_path / "whole"))
    assert added == pytest.approx(whole, abs=1e-3)
    assert "trained on all" in tellapart("evaluate", run, tmp_path / "more", expect=2).stderr


def test_the_groups_of_training_are_read_in_added_names_too(tmp_path):
    first, more = (write_classes(tmp_path / name, {"a": 0, "b": 1}, 2) for name in "xy")
    supplies = [Supply(str(first), r"^([^/]+/\d+)"), Supply(str(more), prefix="added 1/")]
    assert read_together(supplies).groups == ["a/0", "a/1", "b/0", "b/1"] * 2


def test_a_run_that_would_lose_a_class_is_left_whole(run, tmp_path):
    before = contents(run)
    shutil.move(tmp_path / "data/one", tmp_path / "away")
    assert "one are no longer" in tellapart("add", run, expect=2).stderr
    assert contents(run) == before


def test_copies_go_to_their_class_and_nothing_is_overwritten(run, tmp_path):
    data, out = tmp_path / "data", tmp_path / "sorted"
    (out / "one").mkdir(parents=True)
    (out / "one/0.png").write_bytes(b"mine")
    (data / "broken.png").write_bytes(b"")
    before = contents(data)
    answers = rows(tellapart("predict", run, data, "--copy-to", out))
    once = contents(out)
    tellapart("predict", run, data, "--copy-to", out)
    assert (contents(data), contents(out), once[out / "one/0.png"]) == (before, once, b"mine")
    expected = [(one["label"], before[data / one["path"]]) for one in answers if one["label"]]
    found = [(path.parent.name, content) for path, content in once.items() if content != b"mine"]
    assert sorted(found) == sorted(expected)
    assert "inside" in tellapart("predict", run, data, "--link-to", data / "x", expect=2).stderr


def test_no_class_name_leaves_its_folder_or_shares_one(tmp_path):
    labels = ["..", "a/b", "a%2Fb", "/etc", "A", "a", "_no_label", "CON", "x" * 300, "고양이", ""]
    names = folder_names(labels)
    assert len({name.casefold() for name in names.values()} - {"_no_label"}) == len(labels)
    (source := tmp_path / "a.png").write_bytes(b"1")
    for name in names.values():
        place(source, tmp_path / "out" / name, as_link=True)
    assert len(list(tmp_path.glob("out/*/a.png"))) == len(labels)
    assert names["고양이"] == "고양이"
