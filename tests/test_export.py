import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import DIGITS, QUICK, rows, tellapart, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_image

from tellapart import ImageClassifier, TellapartError, load
from tellapart.core.graph_builder import GraphBuilder
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content
from tellapart.evaluation.calibration import Calibration

IMAGES = (DIGITS.images * 15).astype(np.uint8)[..., None].repeat(3, axis=3)
PAGE = (Path(__file__).parents[1] / "docs/export.md").read_text(encoding="utf-8")
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    write_classes(folder / "data", {"고양이": 0, "é": 1, "c": 2}, 12)
    tellapart("train", "data", "-o", "run", *QUICK, cwd=folder)
    assert "on 28 images" in tellapart("export", "run", "-o", "model.onnx", cwd=folder).stdout
    Image.fromarray(IMAGES[1002]).resize((90, 70)).save(folder / "photo.jpg")
    return folder


@pytest.mark.parametrize("size", [32, 97])
def test_the_resize_equals_pillow_in_every_pixel(size):
    builder, conversion = GraphBuilder("image", np.uint8, ["h", "w", 3]), Conversion(size)
    graph = builder.finish(out=(conversion.add_to(builder, "image"), np.uint8, [size, size, 3]))
    rng, photo = np.random.default_rng(0), load_sample_image("china.jpg")
    for height, width in [(1, 1), (size, size), (8, 8), (5, 900), *rng.integers(2, 900, (25, 2))]:
        for image in (
            photo[:height, :width],
            rng.integers(256, size=(height, width, 3), dtype="u1"),
        ):
            expected = conversion(Content.of(image, ""))
            assert_array_equal(graph(np.ascontiguousarray(image))[0], expected, str(image.shape))


def test_the_python_example_answers_as_predict_does(shipped, monkeypatch, capsys):
    onnx.checker.check_model(shipped / "model.onnx", full_check=True)
    monkeypatch.chdir(shipped)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    [row] = rows(tellapart("predict", "run", "photo.jpg"))
    assert names["classes"] == ["c", "é", "고양이"]
    assert capsys.readouterr().out.split()[0] == row["label"]
    assert names["probabilities"].max() == pytest.approx(float(row["confidence"]), abs=1e-3)


def test_the_javascript_example_answers_as_predict_does(shipped):
    if not (shutil.which("node") and "NODE_PATH" in os.environ):
        pytest.skip("needs Node.js, with onnxruntime-node and sharp on NODE_PATH")
    (shipped / "example.cjs").write_text(re.search(r"```js\n(.*?)```", PAGE, re.DOTALL)[1])
    said = subprocess.check_output(["node", "example.cjs"], cwd=shipped, encoding="utf-8").split()
    [row] = rows(tellapart("predict", "run", "photo.jpg", cwd=shipped))
    assert said[0] == row["label"]
    assert float(said[1]) == pytest.approx(float(row["confidence"]), abs=0.01)


def test_an_average_with_a_network_and_a_model_of_several_labels(tmp_path):
    network = load(STORED / "format-2-network.tellapart")
    labels = np.array(network.classes)[np.arange(200) % len(network.classes)]
    ridge = ImageClassifier(method="ridge", backbone=None, size=48, bands=[2]).fit(
        IMAGES[:200], labels
    )
    average = replace(ridge.model_, members=ridge.model_.members + network.members)
    for model in (average, load(STORED / "format-4-labels.tellapart")):
        model.export(tmp_path / "a.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
        images = IMAGES[300:320] * np.uint8([0, 1, 1])
        answers = [session.run(None, {"image": image}) for image in images]
        assert_allclose([one[0] for one in answers], model.predict_proba(images), atol=1e-4)
    assert_array_equal([one[4] for one in answers], model.predict(images))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.names


def test_a_file_that_disagrees_is_not_written(shipped, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Calibration, "add_to", lambda _, builder, scores: builder.op("Softmax", scores)
    )
    with pytest.raises(TellapartError, match="disagrees"):
        load(shipped / "run").export(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_refusals_name_the_method_or_the_file(shipped, tmp_path):
    model = STORED / "format-2-kernel.tellapart"
    result = tellapart("export", model, "-o", tmp_path / "a.onnx", expect=2)
    assert f"{load(model).method} has no ONNX form" in result.stderr
    assert (
        "--overwrite"
        in tellapart("export", "run", "-o", "model.onnx", cwd=shipped, expect=2).stderr
    )
