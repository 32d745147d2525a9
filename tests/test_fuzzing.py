"""Whatever a model file or a table holds, it works or gets a plain refusal."""

import io
import json
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from conftest import digits, write_classes
from hypothesis import given, settings
from hypothesis import strategies as st

from tellapart import TellapartError, load, read_dataset
from tellapart.data.label_file import LabelFile
from tellapart.report.predictions import json_lines

STORED = sorted((Path(__file__).parent / "stored").glob("*.tellapart"))
ROUNDS = 120
ODD = [None, True, -1, 0, 1, 3, 2**40, 0.5, 1e308, float("nan"), "", "linear", [], [0], {}, [[1]]]
PIECES = [
    *",;\t|\"'\n\r\0\\/ =\ufeff",
    "..",
    "path",
    "label",
    "split",
    "group",
    "suggested",
    "test",
]
PIECES += ["a/0.png", "b/1.png", "0", "cat", "path,label\n", "a/1.png,x\n", "x" * 300]


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def mutated(parts, rng):
    """Change one value of the manifest, or one array. The checksums stay right."""
    arrays = [name for name in parts if name.endswith(".npy")]
    if rng.random() < 0.3:
        values = np.load(io.BytesIO(parts[name := rng.choice(arrays)]))
        changed = [
            values[:0],
            values[1:],
            values.T,
            values[None],
            values * 0,
            values - 9,
            values > 0,
        ]
        np.save(file := io.BytesIO(), changed[rng.integers(len(changed))])
        return parts | {name: file.getvalue()}, name
    manifest = owner = json.loads(parts["manifest.json"])
    *steps, last = (found := list(places(manifest))[1:])[rng.integers(len(found))]
    for step in steps:
        owner = owner[step]
    choices = [*ODD, rng.choice(arrays)]
    owner[last] = choices[rng.integers(len(choices))]
    return parts | {"manifest.json": json.dumps(manifest).encode()}, (steps, last, owner[last])


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_the_model_loader(path, tmp_path):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    rng, refused = np.random.default_rng(0), 0
    for _ in range(ROUNDS):
        changed, what = mutated(parts, rng)
        with zipfile.ZipFile(tmp_path / "model", "w") as archive:
            for name, content in changed.items():
                archive.writestr(name, content)
        try:
            with warnings.catch_warnings(action="ignore"):
                model = load(tmp_path / "model")
                answers = [(one, None) for one in model.classify(digits(3, 1))]
                list(json_lines(answers, model, grouped=False))
        except TellapartError:
            refused += 1
        except Exception as error:
            pytest.fail(f"{what}: {error!r}")
    assert ROUNDS // 3 < refused < ROUNDS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("fuzzed"), {"a": 0, "b": 1}, 2)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.booleans(),
    st.lists(st.sampled_from(PIECES).map(str.encode) | st.binary(max_size=2), max_size=25),
)
def test_the_table_readers(folder, with_header, pieces):
    (table := folder / "a.csv").write_bytes(
        b"path,label,suggested\n" * with_header + b"".join(pieces)
    )
    with suppress(TellapartError):
        LabelFile(table)
    with suppress(TellapartError):
        assert all(Path(row.source).is_file() for row in read_dataset(table).rows)
