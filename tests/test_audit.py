"""Copies, related views, shortcuts and stress tests, on images whose relations are known."""

import io
import shutil

import numpy as np
import pytest
from conftest import DIGITS, QUICK, another_view, contents, scenes, shared, summary, tellapart
from numpy.testing import assert_array_equal
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_images
from sklearn.metrics import adjusted_rand_score

from tellapart import Images, audit, read_dataset
from tellapart.audit.fragility import reliance
from tellapart.audit.stresses import KINDS
from tellapart.numerics import close_pairs


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def faintly_related(subjects, rng):
    """Return pictures of which only a part is their subject's."""
    return (
        0.42 * scenes(subjects.max() + 1, rng)[subjects] + 0.58 * scenes(len(subjects), rng)
    ).astype(np.uint8)


@pytest.mark.parametrize("exact", [3000, 100])
def test_the_most_similar_rows_match_brute_force(rng, monkeypatch, exact):
    monkeypatch.setattr(close_pairs, "_EXACT", exact)
    rows = rng.normal(size=(750, 40)).repeat(2, axis=0) + rng.normal(0, 0.1, (1500, 40))
    rows[:500] = rows[0]
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)
    products, places = close_pairs.most_similar(rows, 3)
    expected = np.sort(rows @ rows.T, axis=1)[:, -2]
    assert np.isclose(products[:, 0], expected, atol=1e-5).mean() > 0.995
    assert all(len({row, *found}) == 4 for row, found in enumerate(places.tolist()))


def test_resized_and_saved_copies_are_found_and_nothing_else(rng, tmp_path):
    photos = load_sample_images().images
    tiles = [
        p[y : y + 211, x : x + 211]
        for p in photos
        for y in (0, 107, 214)
        for x in (0, 140, 280, 420)
    ]
    copies = []
    for number, side in ((1, 90), (5, 333), (17, 150)):
        copies.append(tmp_path / f"{number}.jpg")
        Image.fromarray(tiles[number]).resize((side, side)).save(copies[-1], quality=60)
    found = audit.find_duplicates([*tiles, *copies, tiles[9], tiles[2][:, :, ::-1]])
    assert sorted(found) == [[1, 24], [5, 25], [9, 27], [17, 26]]


@pytest.mark.parametrize(("count", "views"), [(80, 2), (60, 5), (12, 40)])
def test_views_are_grouped_without_names(rng, count, views):
    subjects = rng.permutation(np.arange(count).repeat(views))
    images = [another_view(image, rng) for image in scenes(count, rng)[subjects]]
    assert adjusted_rand_score(subjects, audit.find_groups(images, subjects % 3)) > 0.95


def test_a_drifting_video_is_not_cut_up(rng):
    landscapes = scenes(9, rng, 160)
    frames = [one[50:98, 2 * at : 2 * at + 48] for one in landscapes for at in range(50)]
    videos = np.arange(450) // 50
    assert adjusted_rand_score(videos, audit.find_groups(frames, videos % 3)) > 0.8


@pytest.mark.parametrize("count", [6, 20, 300])
def test_unrelated_images_and_lookalikes_stay_apart(rng, count):
    labels = np.arange(2 * count) % 2
    lookalikes = scenes(2, rng)[labels] + rng.integers(
        4, size=(2 * count, 48, 48, 3), dtype=np.uint8
    )
    for images in (scenes(2 * count, rng), lookalikes):
        assert len(set(audit.find_groups(images, labels))) == 2 * count
        assert not audit.find_leaks(
            images[:count], labels[:count], images[count:], labels[count:]
        ).any()


@pytest.mark.parametrize("name", ["{c}/{s}_{v}.png", "{c}/Patient {s}/{v}.png", "scan{s}{w}.png"])
def test_names_count_only_where_the_images_confirm_them(rng, name):
    subjects = np.arange(240) // 4
    images, labels = faintly_related(subjects, rng), subjects % 2
    names = [name.format(c=s % 2, s=s, v=v % 4, w="abcd"[v % 4]) for v, s in enumerate(subjects)]
    assert adjusted_rand_score(subjects, audit.find_groups(images, labels)) < 0.9
    assert adjusted_rand_score(subjects, audit.find_groups(Images(images, names), labels)) == 1
    assert len(set(audit.find_groups(Images(scenes(240, rng), names), labels))) == 240


def test_bursts_are_grouped_by_capture_time(rng, tmp_path):
    subjects = np.arange(200) // 4
    for number, image in enumerate(faintly_related(subjects, rng)):
        exif = Image.Exif()
        stamp = f"2026:05:01 10:{subjects[number]:02}:{number % 4:02}"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = stamp
        Image.fromarray(image).save(tmp_path / f"{number}.jpg", exif=exif)
    files = [tmp_path / f"{number}.jpg" for number in range(200)]
    assert adjusted_rand_score(subjects, audit.find_groups(files, subjects % 2)) == 1


def test_named_groups_are_not_chained_by_lookalikes(rng):
    images = scenes(40, rng)
    images[1::4] = images[0] + rng.integers(2, size=(10, 48, 48, 3), dtype=np.uint8)
    assert len(set(audit.find_groups(images, np.arange(40) // 20, np.arange(40) // 4))) == 10


def test_the_frames_of_real_signs_are_found():
    signs = read_dataset(shared("data/signs/train"))
    tracks = [row.name.rpartition("_")[0] for row in signs.rows]
    assert adjusted_rand_score(tracks, audit.find_groups(signs.images, signs.labels)) == 1
    assert adjusted_rand_score(tracks, audit.find_groups(list(signs.images), signs.labels)) > 0.5


def write(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / str(label) / f"{number}.png")


def test_views_of_training_subjects_are_left_out_of_a_test(rng, tmp_path):
    pictures, old, new = scenes(110, rng), np.arange(240) // 3, np.arange(30, 110)
    for split, subjects in (("train", old), ("test", new)):
        write(
            tmp_path / "data" / split,
            [another_view(one, rng) for one in pictures[subjects]],
            subjects % 4,
        )
    tellapart("train", tmp_path / "data", "-o", tmp_path / "run", *QUICK)
    tellapart("evaluate", tmp_path / "run", tmp_path / "data/test", "-o", tmp_path / "again")
    for figures in (summary(tmp_path / "run"), summary(tmp_path / "again")):
        assert {int(one["path"].rpartition("/")[2][:-4]) for one in figures["skipped"]} >= set(
            range(50)
        )
        assert figures["test_details"]["images"] >= 27
        assert figures["test"]["low"] < 0.25 < 0.6 < figures["test_details"]["with_leaks"]
    plain = tellapart("evaluate", tmp_path / "run", tmp_path / "data/test", "--no-find-groups")
    assert "from 80 test images" in plain.stdout


def test_each_shortcut_is_found_alone(rng, tmp_path):
    images, labels = scenes(80, rng), np.arange(80) % 2
    framed, sized, files = (
        images.copy(),
        list(images),
        [tmp_path / f"{n}.{'png' if n % 2 else 'jpg'}" for n in range(80)],
    )
    framed[::2, :3] = framed[::2, -3:] = 0
    sized[::2] = [image[:, :40] for image in images[::2]]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file)
    found = [
        [one.cue for one in audit.find_shortcuts(given, labels)]
        for given in (images, sized, files, framed)
    ]
    assert found == [[], ["size"], ["format"], ["borders"]]


def test_flipped_labels_are_found_from_features(rng):
    labels, flipped = DIGITS.target.copy(), rng.choice(1797, 180, replace=False)
    labels[flipped] = (labels[flipped] + rng.integers(1, 10, 180)) % 10
    found = audit.find_suspects(DIGITS.data, labels)[0]
    assert 2 * np.isin(found, flipped).sum() / (len(found) + 180) > 0.85


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", [np.s_[:], np.s_[:30, :, 0]], ids=["colour", "grey"])
def test_stress_starts_from_nothing_grows_and_repeats(rng, kind, part):
    image = scenes(1, rng)[0][part]
    gaps = [
        np.mean([np.abs(audit.stress(image, kind, s, seed) - 1.0 * image) for seed in range(5)])
        for s in (0, 1e-4, 0.2, 1)
    ]
    assert 0 == gaps[0] <= gaps[1] < 0.5 < gaps[2] < gaps[3]
    assert_array_equal(audit.stress(image, kind, 0.5, 7), audit.stress(image, kind, 0.5, 7))


def test_robustness_shows_what_a_classifier_depends_on():
    labels = np.arange(40) % 2
    images = np.full((40, 32, 32), 100, np.uint8) + (10 * labels[:, None, None]).astype(np.uint8)
    curves = audit.robustness(lambda some: np.median(some, axis=(1, 2)) > 105, images, labels)
    assert [one.value for one in curves["viewpoint"]] == [1] * 5
    assert curves["illumination"][0].value == 1 > 0.75 > curves["illumination"][-1].value


def test_a_missed_part_of_a_class_comes_first(rng):
    parts = np.arange(120) // 20
    features = 9 * np.eye(6)[parts] + rng.normal(size=(120, 6))
    worst = audit.recall_by_cluster(features, parts // 3, np.where(parts == 4, 0, parts // 3))[0]
    assert (worst.label, worst.recall.value, set(parts[worst.rows])) == (1, 0, {4})


def test_reliance_peaks_where_the_score_comes_from():
    image = np.zeros((70, 70, 3), np.uint8)
    image[20:30, 50:60] = 255
    heat = reliance(lambda some: np.array([[0, one.max()] for one in some], float), image, 1)
    assert np.unravel_index(heat.argmax(), heat.shape) == (2, 5)


def test_inspect_finds_what_was_planted_and_changes_nothing(rng, tmp_path):
    data, labels = tmp_path / "data", np.array(["=a"] * 90 + ["b"] * 30)
    images = scenes(140, rng)
    images[90:120, 12:36, 12:36:4], images[130:, 12:36, 12:36:4] = 255, 255
    write(data / "train", images[:120], labels)
    write(data / "test", images[120:], ["=a"] * 10 + ["b"] * 10)
    shutil.move(data / "train/b/100.png", data / "train/=a/wrong.png")
    shutil.copy(data / "train/=a/1.png", data / "train/b/twin.png")
    Image.fromarray(images[2]).resize((64, 64)).save(data / "test/=a/leak.jpg")
    Image.new("RGB", (48, 48), "white").save(data / "train/=a/white.png")
    Image.fromarray(scenes(1, rng)[0]).resize((400, 40)).save(data / "train/=a/wide.png")
    Image.fromarray(scenes(1, rng)[0]).save(file := io.BytesIO(), "JPEG")
    (data / "train/=a/named.png").write_bytes(file.getvalue())
    (data / "train/b/<b>.jpg").write_text("<html>")
    before = contents(data)
    result = tellapart("inspect", data, "-o", tmp_path / "out", *QUICK[2:])
    found = {
        (one["kind"], one["path"].rpartition("/")[2])
        for one in summary(tmp_path / "out")["findings"]
    }
    assert found - {("suspect", "twin.png")} == {
        ("unreadable", "<b>.jpg"),
        ("leak", "leak.jpg"),
        ("duplicate", "leak.jpg"),
        ("conflict", "twin.png"),
        ("suspect", "wrong.png"),
        ("blank", "white.png"),
        ("odd", "wide.png"),
        ("odd", "named.png"),
    }
    assert "imbalanced" in result.stdout
    assert contents(data) == before
    assert ",'=a," in (tmp_path / "out/findings.csv").read_text(encoding="utf-8")
    assert "<b>.jpg" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    shutil.rmtree(data / "train/b")
    assert "only the class" in tellapart("inspect", data / "train", *QUICK[2:]).stdout
