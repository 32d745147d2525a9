import shutil
import unicodedata

import numpy as np
import pytest
from conftest import digits, write_classes

from tellapart import TellapartError, read_dataset

TWO = {"cat": 0, "dog": 1}


def found(dataset):
    return [
        (row.name.removeprefix(dataset.wrapper), *row.labels, row.split) for row in dataset.rows
    ]


def test_system_files_are_neither_classes_nor_broken_images(tmp_path):
    write_classes(tmp_path, TWO | {".ipynb_checkpoints": 2, "__MACOSX/cat": 3, "cat/@eaDir": 4})
    for name in ("._a.jpg", ".DS_Store", "Thumbs.db", "desktop.ini", "notes.txt"):
        (tmp_path / "cat" / name).write_text("junk")
    dataset = read_dataset(tmp_path)
    assert (dataset.counts, dataset.skipped) == ({"cat": 6, "dog": 6}, [])


@pytest.mark.parametrize(
    "names",
    [
        ("train", "valid", "test"),
        ("Training", "Val", "testing"),
        ("seg_train", "validation", "test_set"),
    ],
)
def test_splits_are_recognised_and_their_roles_said(tmp_path, names):
    for count, name in enumerate(names, 1):
        write_classes(tmp_path / name, TWO, count)
    dataset = read_dataset(tmp_path)
    assert [len(dataset.split(role)) for role in ("train", "val", "test")] == [2, 4, 6]
    assert f"{names[1]}/ is the validation split." in dataset.notes


def test_split_words_in_file_and_class_names_make_no_split(tmp_path):
    write_classes(tmp_path, {"bus": 0, "train": 1, "blood_test": 2})
    (tmp_path / "bus/0.png").rename(tmp_path / "bus/test_01.png")
    assert read_dataset(tmp_path).split("train").counts == {"blood_test": 6, "bus": 6, "train": 6}


def test_images_without_class_folders_lack_labels(tmp_path):
    write_classes(tmp_path, {"train": 0, "test": 1})
    for folder in (tmp_path, tmp_path / "train"):
        with pytest.raises(TellapartError, match=r"Labels are missing.*folder per class.*CSV"):
            read_dataset(folder)


def test_an_unlabelled_test_folder_is_left_out_and_named(tmp_path):
    write_classes(tmp_path, {"train/cat": 0, "train/dog": 1, "test": 2})
    dataset = read_dataset(tmp_path)
    assert (len(dataset), len(dataset.skipped)) == (12, 6)


def test_a_lone_train_folder_is_not_taken_for_a_class(tmp_path):
    write_classes(tmp_path, {"train/cat": 0, "train/dog": 1, "unlabelled": 2})
    with pytest.raises(TellapartError, match="split or a class"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("layout", [TWO, {"train/cat": 0, "train/dog": 1, "test/cat/deep": 0}])
def test_an_extra_folder_changes_nothing(tmp_path, layout):
    plain = read_dataset(write_classes(tmp_path / "plain", layout), groups=r"^(\w+)/")
    write_classes(tmp_path / "wrapped" / "archive" / "photos", layout)
    write_classes(tmp_path / "wrapped" / "__MACOSX", TWO)
    wrapped = read_dataset(tmp_path / "wrapped", groups=r"^(\w+)/")
    assert (found(wrapped), wrapped.groups) == (found(plain), plain.groups)


def test_a_known_class_is_not_taken_for_a_wrapper(tmp_path):
    write_classes(tmp_path, {"Cat/monday": 0, "Cat/tuesday": 0})
    assert read_dataset(tmp_path, classes=["cat", "dog"]).counts == {"cat": 12}


def test_links_are_followed_but_not_in_circles(tmp_path):
    data = write_classes(tmp_path / "data", {"cat/deeper": 0})
    (data / "dog").symlink_to(write_classes(tmp_path / "elsewhere", {"dog": 1}) / "dog")
    (data / "cat/deeper/up").symlink_to(data)
    (data / "cat/self").symlink_to(data / "cat")
    assert read_dataset(data).counts == {"cat": 6, "dog": 6}


def test_classes_are_in_natural_order_and_composed(tmp_path):
    decomposed = unicodedata.normalize("NFD", "고양이")
    write_classes(
        tmp_path, {"train/10": 0, "train/2": 1, f"train/{decomposed}": 2, "test/고양이": 2}
    )
    assert list(read_dataset(tmp_path).counts.items()) == [("2", 6), ("10", 6), ("고양이", 12)]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "regular expression"), ("cat", "captures nothing"), ("(zebra)", "matches no path")],
)
def test_a_useless_group_pattern_is_refused(tmp_path, pattern, message):
    with pytest.raises(TellapartError, match=message):
        read_dataset(write_classes(tmp_path, TWO), groups=pattern)


@pytest.fixture
def table(tmp_path):
    write_classes(tmp_path / "img", {"a": 0, "b": 1}, 2)

    def read(text):
        (tmp_path / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path / "labels.csv")

    return read


CLEAN = "path,label\nimg/a/0.png,007\nimg/a/1.png,NA\nimg/b/0.png,None\nimg/b/1.png,7\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("img/", "C:\\Users\\me\\img\\"),
        CLEAN.replace("img/", "").replace(".png", ""),
        CLEAN.replace("img/a", "./IMG/A").replace(".png", ".PNG"),
        CLEAN.replace("path,label", "File Name,CLASS"),
        CLEAN.removeprefix("path,label\n"),
        "\ufeffMy labels; made in May\n\n" + CLEAN.replace("\n", "\n,\n\n"),
        "path,label\n" + "".join(reversed(CLEAN.splitlines(keepends=True)[1:])),
        CLEAN + CLEAN,
        CLEAN.replace(",", ",\N{NO-BREAK SPACE}"),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(table, text):
    dataset = table(text)
    assert [row.name for row in dataset.rows] == [f"img/{c}/{n}.png" for c in "ab" for n in "01"]
    assert (dataset.labels, dataset.skipped) == (["007", "NA", "None", "7"], [])


def test_rows_without_files_and_files_without_rows_are_named(table):
    dataset = table("path,label\nimg/a/0.png,x\nimg/b/0.png,y\nimg/b/1.png,\ngone.png,x\n")
    assert {path for path, _ in dataset.skipped} == {"img/b/1.png", "gone.png", "img/a/1.png"}


def test_table_columns_for_split_and_group(table):
    dataset = table(
        "group,label,split,path\nP1,Cat,Training,img/a/0.png\np1,cat,,img/a/1.png\n".replace(
            ",,", ",val,"
        )
    )
    assert [(row.split, row.group) for row in dataset.rows] == [("train", "P1"), ("val", "P1")]
    assert dataset.counts == {"Cat": 2}


def test_single_letters_keep_their_case(table):
    assert table("path,label\nimg/a/0.png,a\nimg/a/1.png,A\n").labels == ["a", "A"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n0.png,x\n", "line 2.*could be"),
        ("path,label\nimg/a/0.png,red, dark\n", "line 2.*more cells"),
        ('path,label\nimg/a/0.png,"red\nimg/a/1.png,blue\n', "line 2.*quote"),
        ("path,label,split\nimg/a/0.png,x,maybe\n", "line 2.*'maybe'"),
        ("path,label,Label\nimg/a/0.png,x,y\n", "two label columns"),
        ("one,two\nimg/a/0.png,x\n", "no header"),
        ("", "no header"),
        ("path,label\nimg/a/0.png,café\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_ambiguous_table_names_the_cause(table, text, message):
    with pytest.raises(TellapartError, match=message):
        _ = table(text).labels


@pytest.mark.parametrize(
    "labels",
    [[1, 0, 1], [1.0, 0.0, 1.0], [[1], [0], [1]], [b"1", b"0", b"1"], np.eye(2)[[1, 0, 1]]],
)
def test_npz_labels_in_any_usual_form(tmp_path, labels):
    np.savez(tmp_path / "a.npz", images=digits(3, 3), labels=labels)
    dataset = read_dataset(tmp_path / "a.npz")
    assert dataset.labels == ["1", "0", "1"]
    np.testing.assert_array_equal(dataset.images[2][:, :, 0], digits(3, 3)[2])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": digits(0, 2), "y": [0, 1]}, "it has x, y"),
        ({"images": digits(0, 2), "labels": [0, 1, 2]}, "each of the 2 images"),
        ({"images": np.zeros((2, 64)), "labels": [0, 1]}, "height x width"),
        ({"images": digits(0, 2), "labels": np.array([0, None])}, "plain arrays"),
    ],
)
def test_a_wrong_npz_names_the_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(TellapartError, match=message):
        read_dataset(tmp_path / "a.npz")


def test_other_files_are_not_data(tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", write_classes(tmp_path / "in", TWO))
    with pytest.raises(TellapartError, match="Unpack"):
        read_dataset(archive)
