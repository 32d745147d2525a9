"""Rows on disk, an estimate from a sample, resuming, and decoding in processes."""

import shutil
import signal
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
from conftest import DIGITS, QUICK, command, tellapart, write_classes
from numpy.testing import assert_allclose, assert_array_equal

from tellapart import ImageClassifier, load
from tellapart.classifiers.primal_ridge import PrimalRidge
from tellapart.cli import predict
from tellapart.cli.sorting import Sorting
from tellapart.core import processes, row_file
from tellapart.core.cache import FeatureCache
from tellapart.evaluation import folds
from tellapart.search import view_reader

IMAGES = (DIGITS.images * 15).astype(np.uint8)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write_classes(folder / "data", {'a,"\nb': 0, "고양이": 1}, 5)
    (folder / "data/broken.png").write_bytes(b"")
    tellapart("train", folder / "data", "-o", folder / "run", *QUICK)
    return folder


def test_rows_on_disk_are_the_rows_in_memory(monkeypatch):
    monkeypatch.setattr(row_file, "_IN_MEMORY", 1000)
    rng, file = np.random.default_rng(0), row_file.RowFile(7)
    table, truth = rng.normal(size=(300, 7)).astype(np.float16), rng.integers(3, size=300)
    for part in np.array_split(table, 7):
        file.append(part)
    for key in (slice(None), slice(5, 9), rng.integers(300, size=50), np.empty(0, int)):
        assert_array_equal(file[key], table[key])
    groups, wanted = folds.members_of(np.minimum(np.arange(300) // 3, 80)), np.arange(0, 300, 7)
    whole = PrimalRidge(table.astype(np.float64), truth, 3).held_out((0.3,), groups)
    assert_allclose(
        PrimalRidge(file, truth, 3).held_out((0.3,), groups, None, wanted),
        whole[:, wanted],
        atol=1e-4,
    )


def test_an_estimate_from_a_sample_holds_on_new_images(monkeypatch):
    monkeypatch.setattr(view_reader, "MOST_FOR_DUAL", 200)
    monkeypatch.setattr(folds, "_JUDGED", (1, 300))
    order = np.random.default_rng(0).permutation(len(IMAGES))
    images, labels = IMAGES[order], DIGITS.target[order]
    model = ImageClassifier(method="ridge", backbone=None, size=32).fit(images[:900], labels[:900])
    assert (
        model.summary_["estimate_details"]["images"],
        sum(model.summary_["counts"].values()),
    ) == (300, 900)
    assert (
        model.estimate_["low"] < model.score(images[900:], labels[900:]) < model.estimate_["high"]
    )


@pytest.mark.parametrize("as_json", [False, True])
def test_a_file_cut_at_any_byte_resumes_to_the_same_rows(job, tmp_path, monkeypatch, as_json):
    inputs, file = [str(job / "data"), str(job / "data/고양이/0.png")], tmp_path / "rows"

    def run():
        settings = {"as_json": as_json, "groups": None, "combine": "mean", "overwrite": False}
        predict.run_predict(job / "run", inputs, Sorting(), output=file, **settings)

    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.unlink", lambda *_, **__: None)
        run()
    whole, note = file.read_bytes(), (tmp_path / "rows.unfinished").read_bytes()
    for cut in [0, 3, len(whole), *np.random.default_rng(0).integers(len(whole), size=25)]:
        file.write_bytes(whole[:cut] + bytes(cut % 3))
        (tmp_path / "rows.unfinished").write_bytes(note)
        run()
        assert file.read_bytes() == whole
    assert not (tmp_path / "rows.unfinished").exists()


def test_a_killed_command_goes_on_and_never_mixes_jobs(job, tmp_path):
    (many := tmp_path / "many").mkdir()
    for number in range(5000):
        shutil.copy(job / "data/고양이/0.png", many / f"{number}.png")
    file = tmp_path / "rows.csv"
    arguments = "predict", job / "run", many, "-o", file
    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (file.exists() and file.stat().st_size > 2000):
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert "was begun with" in tellapart(*arguments, "--json", expect=2).stderr
    assert "Going on after" in tellapart(*arguments).stderr
    assert file.read_text(encoding="utf-8") == tellapart(*arguments[:3]).stdout
    assert "--overwrite" in tellapart(*arguments, expect=2).stderr


def test_a_device_is_fed_by_processes_as_it_is_by_threads(job, monkeypatch, cache_folder):
    class Runner:
        batch_size = 16

        def __call__(self, images):
            return np.array([np.concatenate(graph(image)) for image in images])

    plain = load(job / "run").members[0].extractor
    [graph] = plain.graphs
    plain = replace(plain, graphs=(graph, graph))
    images = [(image, "") for image in IMAGES[:150]] + [("absent.png", "absent.png")]
    monkeypatch.setattr(processes, "_IN_THREADS", 10)
    monkeypatch.setattr(processes, "_LEAST_CORES", 1)
    with FeatureCache() as cache:
        *vectors, error = replace(plain, runner=Runner()).stream(images, cache)
    assert_array_equal(vectors, list(plain.stream(images[:-1])))
    assert (error.reason, len(list(cache_folder.glob("??/*")))) == ("there is no such file", 150)
