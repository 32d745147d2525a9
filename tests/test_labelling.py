"""What a sitting asks, learns and stores. The page itself is in test_labelling_page.py."""

import csv

import numpy as np
import pytest
from conftest import DIGITS, contents, write_classes
from PIL import Image

from tellapart import TellapartError, read_dataset
from tellapart.core.progress import SILENT
from tellapart.data import label_file
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.starting import open_sitting


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("unlabelled")
    for row in range(700):
        Image.fromarray((DIGITS.images[row] * 15).astype(np.uint8)).save(root / f"{row}.png")
    return root


def sit(folder, table, **start):
    return open_sitting(folder, table, Options(None, 64), Ledger(SILENT), use_words=False, **start)


def truth(name):
    return str(DIGITS.target[int(name.rpartition("/")[2][:-4])])


def answer(sitting, label=truth, find=None):
    tiles = sitting.grid(find).tiles
    return tiles, sitting.confirm({tile.id: label(tile.name) for tile in tiles})[0]


def table_rows(table):
    return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))


def test_the_live_score_is_that_of_the_suggestions_on_the_whole_folder(folder, tmp_path):
    sitting, table = sit(folder, tmp_path / "a.csv"), tmp_path / "a.csv"
    asked = [tile for _ in range(6) for tile in answer(sitting)[0]]
    guessed = [row for row in table_rows(table) if row["suggested"]]
    right = np.mean([row["suggested"] == truth(row["path"]) for row in guessed])
    score = sitting.grid().score
    assert score.images == 24
    assert right > 0.9
    assert score.accuracy.low <= right <= score.accuracy.high
    # Doubtful images are asked about, so a score on them would be far too low.
    assert (
        np.mean([one.suggested == truth(one.name) for one in asked if one.suggested]) < right - 0.1
    )
    dataset = read_dataset(table)
    assert (len(dataset.split("train")), len(dataset.split("test")), dataset.skipped) == (
        120,
        24,
        [],
    )


def test_the_checks_are_never_learned_from(folder, tmp_path):
    suggestions = []
    for wrong in ("", "0"):
        sitting = sit(folder, table := tmp_path / f"a{wrong}.csv", classes=list("0123456789"))
        for _ in range(3):
            tiles = sitting.grid().tiles
            sitting.confirm({one.id: (one.is_check and wrong) or truth(one.name) for one in tiles})
        suggestions.append([row["suggested"] for row in table_rows(table)])
    assert suggestions[0] == suggestions[1]


def test_one_example_leads_to_the_rest_of_its_class(folder, tmp_path):
    write_classes(tmp_path / "examples", {"six": 6}, 1, start=100)
    sitting = sit(folder, tmp_path / "a.csv", examples=tmp_path / "examples")
    assert sitting.sought == "six"
    for grid in range(6):
        answer(sitting, lambda name: "six" if truth(name) == "6" else "other", "six")
        if grid == 1:  # By now there is enough to train on.
            assert read_dataset(tmp_path / "a.csv").split("train").counts["other"] >= 8
    assert sitting.grid().counts["six"] >= 0.9 * (DIGITS.target[:700] == 6).sum()
    [example] = read_dataset(tmp_path / "examples").images.names
    assert f"examples/{example}" in read_dataset(tmp_path / "a.csv").images.names


def test_undo_takes_back_its_own_batch_alone_even_after_a_restart(folder, tmp_path):
    sitting = sit(folder, tmp_path / "a.csv")
    (tiles, first), _ = answer(sitting), answer(sitting)
    taken = sit(folder, tmp_path / "a.csv").undo(first)
    assert {tile.name: label for tile, label in taken} == {
        one.name: truth(one.name) for one in tiles
    }
    assert len(read_dataset(tmp_path / "a.csv")) == 24


def test_edits_by_hand_and_rows_of_lost_files_are_kept(folder, tmp_path):
    sitting, table = sit(folder, tmp_path / "a.csv"), tmp_path / "a.csv"
    answer(sitting)
    edited = [row | {"My note": ""} for row in table_rows(table)]
    changed = next(row for row in edited if not row["label"])
    changed |= {"label": "by hand", "My note": "a;b"}
    edited.append(changed | {"path": "gone.png"})
    with table.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, changed, delimiter=";")
        writer.writeheader()
        writer.writerows(edited)
    answer(sitting)
    kept = [(row["path"], row["My note"]) for row in table_rows(table) if row["label"] == "by hand"]
    assert "by hand" in sitting.classes
    assert kept == [(changed["path"], "a;b"), ("gone.png", "a;b")]


def test_a_full_disk_confirms_nothing(folder, tmp_path, monkeypatch):
    sitting = sit(folder, tmp_path / "a.csv")
    before = sitting.grid().tiles

    def fail(files):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(label_file, "write_atomically", fail)
    with pytest.raises(OSError, match="No space"):
        answer(sitting)
    assert sitting.grid().tiles == before


def test_another_table_is_left_as_it_is(folder, tmp_path):
    (tmp_path / "mine.csv").write_text("path,label\n")
    before = contents(tmp_path)
    with pytest.raises(TellapartError, match="--examples"):
        sit(folder, tmp_path / "mine.csv")
    assert contents(tmp_path) == before


def test_odd_names_and_copies_reach_train(tmp_path):
    root = write_classes(tmp_path / "in", {"=a;=b": 0, 'é,"c"': 1, "line\nbreak": 2}, 3)
    (root / "copy.png").write_bytes((root / "=a;=b/0.png").read_bytes())
    sitting = sit(root, tmp_path / "a.csv")
    assert len(answer(sitting, lambda name: "=1+1" if "é" in name else "@x, y")[0]) == 6
    assert read_dataset(tmp_path / "a.csv").counts == {"=1+1": 3, "@x, y": 4}
    assert not any(
        cell.startswith(("=", "@"))
        for row in table_rows(tmp_path / "a.csv")
        for cell in row.values()
    )
