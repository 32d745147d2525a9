import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from conftest import (
    DIGITS,
    HOSTILE,
    QUICK,
    command,
    contents,
    rows,
    summary,
    tellapart,
    write_classes,
)
from hypothesis import given, seed
from hypothesis import strategies as st

from tellapart.data.spreadsheet import guard, unguard

CLASSES = {"=1+1": 0, HOSTILE: 1, unicodedata.normalize("NFD", "고양이"): 7}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_classes(root / "train", CLASSES, 12)
    write_classes(root / "test", CLASSES, 5, start=12)
    write_classes(root / "test", {HOSTILE: 0}, 1, start=30)  # A certain mistake.
    (root / "train" / HOSTILE / "<b>page.jpg").write_text("<html>")
    return root


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder, before = tmp_path_factory.mktemp("run"), contents(data)
    result = tellapart("train", data, "-o", folder, *QUICK, "--budget", 60)
    assert contents(data) == before
    assert "\x1b" not in result.stdout + result.stderr
    assert "Found 36 training images, 16 test images; skipped 1 file." in result.stderr
    return folder


def test_the_summary_has_the_promised_keys(run):
    figures = summary(run)
    assert figures["counts"] == {"=1+1": 12, HOSTILE: 12, "고양이": 12}
    assert figures["test"]["accuracy"] == 15 / 16
    for key in ("estimate", "test"):
        assert 0 < figures[key]["low"] < figures[key]["accuracy"] <= figures[key]["high"] <= 1
    assert {"name", "score", "seconds"} <= figures["candidates"][0].keys()
    assert [file["path"] for file in figures["skipped"]] == [f"train/{HOSTILE}/<b>page.jpg"]


@pytest.mark.parametrize(
    ("count", "classes", "text"),
    [(3, 3, "could not be measured"), (240, 60, "commonest confusions")],
)
def test_the_report_with_too_few_images_or_many_classes(tmp_path, count, classes, text):
    np.savez(tmp_path / "a.npz", images=DIGITS.images[:count], labels=np.arange(count) % classes)
    tellapart("train", tmp_path / "a.npz", "-o", tmp_path / "run", *QUICK)
    tellapart("decide", tmp_path / "run", "--abstain-below", 0.5)
    assert text in (tmp_path / "run/report.html").read_text(encoding="utf-8")


def test_a_shipped_model_is_evaluated_without_its_state(data, run, tmp_path):
    shutil.copy(run / "model.tellapart", tmp_path / "shipped")
    result = tellapart("evaluate", tmp_path / "shipped", data)
    assert "93.8%" in result.stdout
    assert "could not be ruled out" in result.stderr


def test_predict_gives_one_row_per_input_in_order(data, run, tmp_path):
    shutil.copy(data / "test/=1+1/12.png", tmp_path / "@zero.png")
    (tmp_path / "empty.jpg").touch()
    inputs = ["empty.jpg", "@zero.png", "gone.png", data / "test" / list(CLASSES)[2]]
    table = rows(tellapart("predict", run, *inputs, cwd=tmp_path))
    assert list(table[0]) == ["path", "label", "confidence", "error", "unfamiliar"]
    assert [row["path"] for row in table[:3]] == ["empty.jpg", "./@zero.png", "gone.png"]
    assert [row["label"] for row in table] == ["", "'=1+1", ""] + ["고양이"] * 5
    assert [bool(row["error"]) for row in table] == [True, False, True] + [False] * 5
    lines = tellapart("predict", run / "model.tellapart", *inputs, "--json", cwd=tmp_path).stdout
    second = json.loads(lines.splitlines()[1])
    assert (second["path"], second["label"]) == ("@zero.png", "=1+1")
    assert second["probabilities"]["=1+1"] == pytest.approx(float(table[1]["confidence"]), abs=1e-4)


@seed(0)
@given(st.text("=+-@'\";\t\r\n a1"))
def test_no_cell_can_start_a_formula(text):
    for cell in re.split(r"[;\t\r\n]", guard(text)):
        assert not cell.strip(' "').startswith(tuple("=+-@")) or re.fullmatch(r"[+-]1+", text)
    assert unguard(guard(text)) == text


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not valid text")
def test_names_in_another_encoding_end_no_run(tmp_path):
    write_classes(tmp_path / "data", {os.fsdecode(b"caf\xe9"): 0, "tea": 1})
    tellapart("train", tmp_path / "data", "-o", tmp_path / "run", *QUICK)
    assert len(rows(tellapart("predict", tmp_path / "run", tmp_path / "data"))) == 12


def test_evaluate_repeats_the_test_score(data, run, tmp_path):
    for number, given_data in enumerate([data, data / "test"]):
        tellapart("evaluate", run, given_data, "-o", tmp_path / str(number))
        assert summary(tmp_path / str(number))["test"] == summary(run)["test"]
    assert "trained on all" in tellapart("evaluate", run, data / "train", expect=2).stderr
    assert "is a run" in tellapart("evaluate", run, data, "-o", run, "--overwrite", expect=2).stderr


def test_evaluate_remembers_the_groups_of_training(tmp_path):
    write_classes(tmp_path / "old", {"a/p1": 0, "b/p2": 1})
    write_classes(tmp_path / "new", {"a/p1": 0, "b/p3": 1}, 4, start=6)
    tellapart("train", tmp_path / "old", "-o", tmp_path / "run", *QUICK, "--groups", r"(p\d)")
    tellapart("evaluate", tmp_path / "run", tmp_path / "new", "-o", tmp_path / "scores")
    assert summary(tmp_path / "scores")["test_details"]["images"] == 4


def test_the_state_of_an_earlier_release_still_rules_out_training_images(data, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    state = json.loads((copy / "state/images.json").read_bytes())
    keys = "path", "label", "split", "group", "fingerprint"
    training = [{key: image[key] for key in keys} for image in state["training"]]
    earlier = {"format": 1, "model": state["model"], "pattern": None, "training": training}
    (copy / "state/images.json").write_text(json.dumps(earlier))
    tellapart("decide", copy, "--abstain-below", 0.5)
    assert "93.8%" in tellapart("evaluate", copy, data, "-o", tmp_path / "scores").stdout
    assert "trained on all" in tellapart("evaluate", copy, data / "train", expect=2).stderr
    assert "Train again" in tellapart("report", copy, expect=2).stderr


def test_a_run_is_not_overwritten_unasked(data, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    before = contents(copy)
    assert "--overwrite" in tellapart("train", data / "test", "-o", copy, *QUICK, expect=2).stderr
    assert contents(copy) == before
    tellapart("train", data / "test", "-o", copy, *QUICK, "--overwrite")
    assert (summary(copy)["test"], contents(copy).keys()) == (None, before.keys())


def test_two_runs_at_once_get_folders_of_their_own_outside_the_images(tmp_path, cache_folder):
    photos = write_classes(tmp_path / "photos", {"a": 0, "b": 1}, 60)
    processes = [subprocess.Popen(command("train", ".", *QUICK), cwd=photos) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    models = [
        (tmp_path / name / "model.tellapart").read_bytes()
        for name in ("photos-run", "photos-run-2")
    ]
    assert models[0] == models[1]
    assert "inside the images" in tellapart("train", photos, "-o", photos / "run", expect=2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_earlier_run_whole(data, run, tmp_path):
    import resource

    copy = shutil.copytree(run, tmp_path / "run")
    before = contents(copy)
    room = 30_000

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = tellapart(
        "train", data / "test", "-o", copy, *QUICK, "--overwrite", expect=2, preexec_fn=limit
    )
    assert str(copy) in result.stderr.splitlines()[-1]
    assert contents(copy) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_leaves_the_earlier_run_whole(run, tmp_path, cache_folder):
    copy = shutil.copytree(run, tmp_path / "run")
    before = contents(copy)
    images = np.random.default_rng(0).integers(256, size=(3000, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", images=images, labels=np.arange(3000) % 2)
    with subprocess.Popen(
        command("train", tmp_path / "a.npz", "-o", copy, *QUICK, "--overwrite"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "classes" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert contents(copy) == before


@pytest.fixture
def no_weights(tmp_path):
    """An empty hub cache, and for the hub a port of our own on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
        }


def test_without_weights_train_says_how_to_get_them(data, tmp_path, no_weights):
    asked = ("train", data, "-o", tmp_path / "run", "--method", "ridge")
    message = tellapart(*asked, env=no_weights, expect=2).stderr
    assert "vit_small_patch14_dinov2.lvd142m/resolve/main/model.safetensors" in message
    assert "--backbone FOLDER" in message
    assert not (tmp_path / "run").exists()


def test_the_demo_finishes_without_weights(tmp_path, no_weights):
    tellapart("demo", cwd=tmp_path, env=no_weights)
    assert summary(tmp_path / "digits-run")["test"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "nowhere"),
        ("train", "."),
        ("predict", "nowhere", "a.png"),
        ("train", ".", "--bands", "red"),
        ("train",),
    ],
)
def test_wrong_usage_gets_a_message_and_status_2(tmp_path, arguments):
    (tmp_path / "here").mkdir()
    result = tellapart(*arguments, cwd=tmp_path / "here", expect=2)
    assert ("Error" in result.stderr, result.stdout) == (True, "")
    assert [path.name for path in tmp_path.rglob("*")] == ["here"]


def test_help_imports_nothing_heavy():
    result = tellapart("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "predict" in result.stdout
    assert "numpy" not in result.stderr
