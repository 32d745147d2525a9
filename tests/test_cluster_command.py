import csv

import numpy as np
import pytest
from conftest import HOSTILE, contents, digits, summary, tellapart, write_classes
from sklearn.metrics import adjusted_rand_score

from tellapart import TellapartError, cluster, read_dataset
from tellapart.evaluation.novelty import unit_rows
from tellapart.search import clusters


@pytest.mark.parametrize("method", clusters.METHODS)
@pytest.mark.parametrize("most", [5000, 100])
def test_planted_clusters_and_their_count_are_found(method, most, monkeypatch):
    for limit in ("_TO_SEED", "_TO_LINK"):
        monkeypatch.setattr(clusters, limit, most)
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(5), [90, 70, 50, 40, 30])
    vectors = unit_rows(rng.normal(size=(5, 40))[truth] + rng.normal(size=(280, 40)) / 2)
    found = clusters.clusters_of(vectors, None, method, 0)
    assert (found.suggested, found.labels.tolist()) == (5, truth.tolist())


def test_python_keeps_the_order_and_marks_the_unreadable():
    images = ["absent.png", *digits(0, 20), *digits(7, 15)]
    with pytest.warns(UserWarning, match="absent.png"):
        assert (
            cluster(images, 2, backbone=None, size=64).labels.tolist() == [-1] + [0] * 20 + [1] * 15
        )
    with pytest.raises(TellapartError, match="from 2 to 36"):
        cluster(images, 50)


def test_the_command_writes_a_sheet_and_a_table_to_train_from(tmp_path, visit):
    folder = write_classes(tmp_path / "in", {HOSTILE: 0, "=b": 4, "c": 7}, 35)
    before, out = contents(folder), tmp_path / "in-clusters"
    tellapart("cluster", "in", "--count", 3, "--backbone", "none", "--size", 64, cwd=tmp_path)
    assert contents(folder) == before
    text = (out / "clusters.csv").read_text(encoding="utf-8")
    table = list(csv.DictReader(text.splitlines()))
    folders = [row["path"].split("/")[2] for row in table]
    assert adjusted_rand_score(folders, [row["cluster"] for row in table]) > 0.9
    (out / "labels.csv").write_text(text.replace("cluster", "label", 1), encoding="utf-8")
    assert list(read_dataset(out / "labels.csv").counts.values()) == summary(out)["sizes"]
    assert visit(out, 360).locator("img").count() == 90
