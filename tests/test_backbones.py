"""Tests with real pretrained weights, at a small image size to be quick."""

import csv
import io
import json
import pickle
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from conftest import DEVICES, DIGITS, shared, tellapart, weights_or_skip, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_sample_image

from tellapart import ImageClassifier, TellapartError, load
from tellapart.core.errors import ImageError
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.features.network import BatchRunner, ViewNetwork
from tellapart.model.onnx_form import onnx_form

SIZE = 112
IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
PHOTO = np.array(Image.fromarray(load_sample_image("flower.jpg")).resize((SIZE, SIZE)))


@pytest.fixture(scope="module")
def dino():
    return weights_or_skip(DEFAULT_BACKBONE)


@pytest.fixture(scope="module")
def fitted(dino):
    return ImageClassifier(size=SIZE, device="cpu").fit(IMAGES[:100], LABELS[:100])


def cosine(a, b):
    a, b = np.asarray(a, float).ravel(), np.asarray(b, float).ravel()
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_views_are_timms_own_tokens(dino, fitted):
    reference = timm.create_model(DEFAULT_BACKBONE, pretrained=True, img_size=SIZE).eval()
    config = reference.pretrained_cfg
    planes = torch.tensor((PHOTO / 255 - config["mean"]) / config["std"]).permute(2, 0, 1).float()
    with torch.no_grad():
        tokens = reference.forward_features(planes[None])[0].numpy()
    expected = {
        "class_late": tokens[0],
        "mean_late": tokens[1:].mean(axis=0),
        "max_late": tokens[1:].max(axis=0),
        "grid_late": tokens[1:].reshape(4, 2, 4, 2, -1).mean(axis=(1, 3)).ravel(),
    }
    exact = ViewNetwork(dino, SIZE)(torch.from_numpy(PHOTO))
    extractor = fitted.model_.members[0].extractor
    [int8] = extractor.stream([(PHOTO, "photo")])
    assert b"MatMulInteger" in extractor.graphs[0].serialised
    for name, values in expected.items():
        assert_allclose(exact[name], values, atol=1e-3)
        assert cosine(int8[extractor.views[name]], values) > 0.98


def test_an_image_gets_the_same_answer_alone_or_in_any_batch(fitted):
    images = [*IMAGES[200:210], PHOTO]
    together = fitted.predict_proba(images)
    assert_array_equal(together, [fitted.predict_proba([image])[0] for image in images])
    assert_array_equal(together[::-1], fitted.predict_proba(images[::-1]))


@pytest.mark.parametrize("device", DEVICES)
def test_the_batched_path_agrees_with_the_graph(dino, fitted, device):
    graphs = fitted.model_.members[0].extractor
    batched = replace(graphs, runner=BatchRunner(dino, SIZE, device, batch_size=2))
    images = [(PHOTO, "a"), ("missing.png", "b"), (IMAGES[0], "c")]
    ours, expected = list(batched.stream(images)), list(graphs.stream(images))
    assert isinstance(ours[1], ImageError)
    assert min(cosine(ours[row], expected[row]) for row in (0, 2)) > 0.98
    assert batched.key("x") != graphs.key("x")
    assert pickle.loads(pickle.dumps(batched)).runner is None
    if device == "cuda":
        assert_array_equal(next(batched.stream(images[2:])), ours[2])


def test_the_file_holds_everything_and_no_local_path(fitted, tmp_path, cache_folder):
    fitted.save(tmp_path / "m")
    assert sys.prefix.encode() not in (tmp_path / "m").read_bytes()
    assert_array_equal(
        load(tmp_path / "m").predict_proba(IMAGES[:5]), fitted.predict_proba(IMAGES[:5])
    )
    graph = onnx_form(fitted.model_)
    labels = [graph(np.dstack([image] * 3))[1] for image in IMAGES[100:130]]
    assert (labels == fitted.predict(IMAGES[100:130])).mean() > 0.95


@pytest.mark.parametrize("name", ["resnet18", "timm/resnet50.a1_in1k"])
def test_other_backbones(name):
    weights_or_skip(name)
    model = ImageClassifier(backbone=name, size=64).fit(IMAGES[:200], LABELS[:200])
    assert model.score(IMAGES[200:260], LABELS[200:260]) > 0.8
    assert name in model.summary_["backbone"]


def test_a_size_that_would_crop_is_refused(dino):
    with pytest.raises(TellapartError, match="multiple of 14"):
        ImageClassifier(size=100).fit(IMAGES[:20], LABELS[:20])


@pytest.mark.parametrize(
    ("damaged", "message"),
    [("config.json", "not describe a timm"), ("model.safetensors", "damaged")],
)
def test_damaged_weights_are_named(dino, tmp_path, damaged, message):
    shutil.copytree(dino.tensors.parent, tmp_path / "weights")
    (tmp_path / "weights" / damaged).write_text("<html>")
    with pytest.raises(TellapartError, match=message):
        ImageClassifier(backbone=tmp_path / "weights").fit(IMAGES[:20], LABELS[:20])


def test_weights_from_a_folder_need_no_network_and_no_heavy_import(dino, fitted, tmp_path):
    shutil.copytree(dino.tensors.parent, tmp_path / "weights")
    data = write_classes(tmp_path / "data", {"a": 0, "b": 1})
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "none"), "PYTHONPROFILEIMPORTTIME": "1"}
    options = ["--backbone", tmp_path / "weights", "--size", SIZE, "--device", "cpu"]
    training = tellapart("train", data, "-o", tmp_path / "run", *options, env=env)
    predicting = tellapart("predict", tmp_path / "run", data / "b", env=env)
    assert {row["label"] for row in csv.DictReader(io.StringIO(predicting.stdout))} == {"b"}
    for result in (training, predicting):
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert "onnxruntime" in imported
        assert not imported & {"torch", "timm", "sklearn"}


def test_five_real_images_per_class(dino, tmp_path):
    tellapart(
        "train", shared("data/steel"), "-o", tmp_path / "run", "--size", SIZE, "--device", "cpu"
    )
    assert json.loads((tmp_path / "run/summary.json").read_text())["test"]["accuracy"] > 0.9
