"""Networks as methods: the whole run, the model file, and fine-tuning."""

import json
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import DEVICES, DIGITS, command, tellapart, weights_or_skip, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from safetensors.torch import save_file

from tellapart import ImageClassifier, TellapartError, load, read_dataset
from tellapart.core.progress import SILENT
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.dataset import Dataset, Row
from tellapart.evaluation.folds import FoldPlan
from tellapart.features.weights import find_weights
from tellapart.model.onnx_form import onnx_form
from tellapart.nets import CNNClassifier, FineTuneClassifier, STNClassifier, planning
from tellapart.nets.export import Export
from tellapart.nets.feed import Feed
from tellapart.nets.network import resizing_matrix
from tellapart.nets.trainer import Job
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.training import train

IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
LARGE = IMAGES.repeat(4, axis=1).repeat(4, axis=2)
QUICK = "cnn:channels=8,steps=60"


@pytest.mark.parametrize(
    "model",
    [
        CNNClassifier(channels=(4, 4), pooling="fractional", padding="mean", views=3, mirror=True),
        CNNClassifier(
            channels=(4, 4, 4), kernel=(4, 3), pooling="mean", padding="circular", size=10
        ),
        CNNClassifier(channels=4, stride=2, padding="reflect", head="mean", hidden=5),
        STNClassifier(channels=(4, 4), at=(0, 1), windows=2, shrink=2, padding="replicate"),
    ],
    ids=repr,
)
def test_the_graph_scores_as_pytorch_does(model):
    images = np.random.default_rng(0).integers(256, size=(20, 9, 13, 5), dtype=np.uint8)
    network = model.set_params(steps=3, device="cpu").fit(images, np.arange(20) % 3).network_
    export = Export(network, "it")
    for weights in network.parameters():  # As training does, after the trace.
        weights.data += 0.1 * torch.randn_like(weights)
    graph = export.graph(images[0])
    scores = export.head()(np.array([graph(image)[0] for image in images]))
    assert_allclose(scores, network(torch.from_numpy(images)).detach(), atol=1e-3, rtol=1e-3)


def test_the_networks_resize_is_pillows():
    image = np.random.default_rng(0).random((30, 30), np.float32)
    for side in (12, 70):
        matrix = resizing_matrix(30, side).numpy()
        expected = Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC)
        assert_allclose(matrix @ image @ matrix.T, expected, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "method", ["mlp:hidden=32,16", "resnet:layers=8,width=8,stochastic_depth=0.2", "stn:channels=8"]
)
def test_a_network_is_a_method(method, device, tmp_path):
    model = ImageClassifier(method=f"{method},steps=100", device=device).fit(
        IMAGES[:900], LABELS[:900]
    )
    model.save(tmp_path)
    opened = load(tmp_path)
    assert (opened.predict(IMAGES[900:1200]) == LABELS[900:1200]).mean() > 0.8
    assert model.summary_["estimate_details"]["origin"] == "held-out"
    assert model.summary_["estimate_details"]["images"] == pytest.approx(180, abs=3)
    probabilities, *_ = onnx_form(opened)(np.dstack([IMAGES[950]] * 3))
    assert_allclose(probabilities, model.predict_proba(IMAGES[950:951])[0], atol=0.01)


def test_the_printed_name_and_an_estimator_train_the_same_network():
    first = ImageClassifier(method="cnn:channels=4,8,epochs=2,pooling=none", device="cpu")
    first.fit(IMAGES[:200], LABELS[:200])
    assert first.summary_["method"] == "cnn:channels=4,8,pooling=none,steps=20"
    same = CNNClassifier(channels=(4, 8), pooling="none", steps=20)
    second = ImageClassifier(method=same, device="cpu").fit(IMAGES[:200], LABELS[:200])
    assert_array_equal(second.predict_proba(IMAGES[-9:]), first.predict_proba(IMAGES[-9:]))


def run(images, labels, splits, *methods):
    rows = [
        Row(image, str(number), (str(label),), split)
        for number, (image, label, split) in enumerate(zip(images, labels, splits, strict=True))
    ]
    ledger = Ledger(SILENT)
    return train(
        Dataset(rows), Options(None, device="cpu", methods=methods), ledger, started=0
    ), ledger.notes


def test_a_supplied_validation_split_is_never_trained_on(monkeypatch):
    learned, original = set(), Feed.labels

    def labels(self, positions):
        learned.update(self.rows[positions].tolist())
        return original(self, positions)

    monkeypatch.setattr(Feed, "labels", labels)
    result, notes = run(IMAGES[:230], LABELS[:230], ["train"] * 200 + ["val"] * 30, QUICK)
    assert learned == set(range(200))
    assert (result.estimate.measures.origin, result.estimate.measures.images) == ("validation", 30)
    assert any("not trained on" in note for note in notes)
    run(IMAGES[:230], LABELS[:230], ["train"] * 230, QUICK)
    assert len(learned) > 220


def test_choosing_a_checkpoint_counts_as_selection(monkeypatch):
    """Each checkpoint gets fresh random scores, so the chosen one is ahead by luck alone."""
    rng = np.random.default_rng(0)
    monkeypatch.setattr(
        "tellapart.nets.trainer.Trainer._scores",
        lambda self, held, mirrored=False: 9 * rng.standard_normal((len(held), 2), np.float32),
    )
    monkeypatch.setattr("tellapart.nets.history._HANDICAP", 1)
    monkeypatch.setattr("tellapart.nets.history._HEAD_START", 0)
    result, _ = run(
        IMAGES[:200], np.arange(200) % 2, ["train"] * 160 + ["val"] * 40, "mlp:hidden=4,steps=120"
    )
    accuracies = [
        point["validation_accuracy"] for point in result.curve if point["validation_loss"]
    ]
    assert len(accuracies) == 10
    assert result.estimate.measures.accuracy.value < max(accuracies) - 0.03


def test_networks_and_other_methods_are_compared_on_the_same_images():
    result, _ = run(
        IMAGES[:300], LABELS[:300], ["train"] * 300, "mlp:steps=1", "ridge", "knn:k=1,metric=l2"
    )
    assert result.estimate.measures.images == 60
    scores = {
        candidate.name.partition(":")[0]: candidate.score for candidate in result.blend.candidates
    }
    assert scores["mlp"] < min(scores["ridge"], scores["pixels+knn"])
    assert result.curve == []


@pytest.mark.parametrize("seed", range(20))
def test_a_drawn_split_keeps_groups_whole_and_every_class_in_training(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 80)
    groups = np.unique(rng.integers(1 + count // 2, size=count), return_inverse=True)[1]
    truth = np.unique(rng.zipf(2, count), return_inverse=True)[1]
    held = FoldPlan.single(truth, groups, rng.random(count) < 0.2 * (seed % 2), rng).judged
    assert not set(groups[held]) & set(groups[~held])
    assert set(truth[~held]) == set(truth)


def test_one_image_a_class_trains_with_no_estimate():
    model = ImageClassifier(method=QUICK).fit(IMAGES[:3], LABELS[:3])
    assert model.estimate_ is None
    assert model.predict(IMAGES[:3]).tolist() == [0, 1, 2]


def boards(count, shape, seed=0):
    """The label is one place of the last plane, beside a plane of far larger numbers."""
    values = np.random.default_rng(seed).integers(2, size=(count, *shape)).astype(np.float32)
    values[..., 0] *= 5000
    return values, values[:, 2, 3, -1].astype(int)


def test_a_board_trains_end_to_end(tmp_path):
    rng = np.random.default_rng(0)
    images, labels = rng.random((400, 19, 19, 48)) < 0.05, rng.integers(3, size=400)
    for image, label in zip(images, labels, strict=True):
        image[6 * label : 6 * label + 6, :, 47] = True
    np.savez(tmp_path / "go.npz", images=images[:300], labels=labels[:300])
    np.savez(tmp_path / "new.npz", images=np.moveaxis(images[300:], 3, 1), labels=labels[300:])
    said = tellapart("train", "go.npz", "-o", "run", "--method", QUICK, cwd=tmp_path).stderr
    assert "19 x 19 places with 48 bands" in said
    # Scoring needs no PyTorch.
    script = "import sys; sys.modules['torch'] = None; from tellapart.cli.main import main; main()"
    subprocess.run(
        [sys.executable, "-c", script, "evaluate", "run", "new.npz", "-o", "out"],
        cwd=tmp_path,
        check=True,
    )
    assert json.loads((tmp_path / "out/summary.json").read_bytes())["test"]["accuracy"] > 0.95
    assert "Learning curves" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    with zipfile.ZipFile(tmp_path / "run/model.tellapart") as archive:
        assert json.loads(archive.read("manifest.json"))["format"] == 4
    with pytest.raises(TellapartError, match="reads 48 bands, and it has 1"):
        load(tmp_path / "run").predict(IMAGES[:1])


@pytest.mark.parametrize("planes", [2, 4])
def test_each_band_keeps_its_own_range_and_a_board_its_shape(planes):
    (images, labels), (new, truth) = (boards(600, (5, 7, planes), seed) for seed in (0, 1))
    if planes == 4:  # Noughts and ones, which must not pass for RGBA.
        images, new = (images > 0).astype(np.uint8), (new > 0).astype(np.uint8)
    model = ImageClassifier(method="mlp:hidden=none,steps=150,lr=0.05").fit(images, labels)
    assert model.model_.members[0].extractor.conversion.shape == (5, 7, planes)
    assert model.score(new, truth) > 0.98


def test_a_format_3_file_still_gives_its_answers():
    path = Path(__file__).parent / "stored/format-3.tellapart"
    expected = json.loads(path.with_suffix(".json").read_bytes())
    assert_allclose(load(path).predict_proba(boards(10, (5, 7, 6), 1)[0]), expected, atol=0.01)


def test_a_killed_run_goes_on_where_it_was(tmp_path, cache_folder, capsys):
    data = write_classes(tmp_path / "data", {"a": 0, "b": 1}, 20)
    arguments = "train", data, "-o", tmp_path / "run", "--method", "mlp:hidden=8,steps=9999999"
    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(
            cache_folder.parent.glob("checkpoints/*/Training")
        ):
            time.sleep(0.1)
        process.kill()
    model = ImageClassifier(8, method=arguments[-1], verbose=True)
    paths = [row.source for row in read_dataset(data).rows]
    model.fit(paths, [Path(path).parent.name for path in paths])
    assert "Going on from step" in capsys.readouterr().err
    assert not list(cache_folder.parent.glob("checkpoints/*"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "hog+cnn"}, "joins no other word"),
        ({"method": "cnn:depth=1,2"}, "takes one depth"),
        ({"method": "cnn:chanels=4"}, "Did you mean channels"),
        ({"method": "cnn", "budget": 0.01}, "too small.*Give at least"),
        ({"method": "cnn", "device": "cuda:99"}, "absent"),
        ({"method": "finetune", "backbone": None}, "needs a backbone"),
        ({"method": "finetune", "bands": (1, 2)}, "one band or three"),
        ({"method": CNNClassifier(budget=5)}, "ImageClassifier sets it"),
    ],
)
def test_wrong_usage_is_named(settings, message):
    with pytest.raises(TellapartError, match=message):
        ImageClassifier(**settings).fit(IMAGES[:50], LABELS[:50])


def made_backbone(folder, architecture, **arguments):
    """Save a timm model with random weights, as the hub has them."""
    torch.manual_seed(0)
    model = timm.create_model(architecture, **arguments)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {
        "architecture": architecture,
        "pretrained_cfg": model.pretrained_cfg,
        "model_args": arguments,
    }
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return model.state_dict()


@pytest.mark.parametrize(
    "architecture", ["test_vit", "test_resnet", "test_convnext", "test_efficientnet"]
)
@pytest.mark.parametrize("depth", ["early", "late"])
def test_only_the_last_blocks_move_and_later_ones_faster(architecture, depth, tmp_path):
    before = made_backbone(tmp_path, architecture)
    settings = {
        "size": 64,
        "depth": depth,
        "blocks": 2,
        "steps": 1,
        "layer_decay": 0.25,
        "weight_decay": 0,
    }
    model = FineTuneClassifier(backbone=tmp_path, device="cpu", **settings).fit(
        LARGE[:20], LABELS[:20] % 2
    )
    trunk = model.network_.body[0]
    moved = [
        max(
            (trunk.get_parameter(name) - before[name.removeprefix("backbone.")]).abs().max().item()
            for name in names
            if "pos_embed" not in name  # It is resized.
        )
        for names in trunk.layers
    ]
    # Adam's first step is its rate, whatever the gradient.
    assert_allclose(np.array(moved) / moved[-1], [0] * (len(moved) - 2) + [0.25, 1], atol=0.02)


def test_fine_tuning_starts_from_the_linear_head_and_ships(tmp_path):
    weights_or_skip(DEFAULT_BACKBONE)
    model = ImageClassifier(method="finetune:size=28,depth=early,pool=grid,steps=5")
    model.fit(LARGE[:100], LABELS[:100]).save(tmp_path)
    assert model.summary_["curve"][0]["step"] == 0
    assert model.summary_["curve"][0]["validation_accuracy"] > 0.75
    assert model.summary_["method"] == "finetune:size=28,depth=early,pool=grid,steps=5,blocks=5"
    assert (load(tmp_path).predict(LARGE[100:200]) == LABELS[100:200]).mean() > 0.8
    assert (tmp_path / "model.tellapart").stat().st_size < 32e6  # A third of the backbone.


def test_less_time_gets_fewer_pixels_or_blocks(tmp_path, monkeypatch):
    made_backbone(tmp_path, "test_vit")
    # A machine that takes 0.1 s for an image of 224 pixels through all seven layers.
    monkeypatch.setattr(
        planning.Planner, "_forward", lambda _, size, layers: (size / 224) ** 2 * layers / 70
    )
    photos, labels = (
        np.random.default_rng(0).integers(256, size=(32, 224, 224), dtype=np.uint8),
        np.arange(32) % 2,
    )
    weights, feed = (
        find_weights(str(tmp_path), SILENT),
        Feed(np.stack([photos] * 3, 3), labels, "cpu"),
    )

    def plan(seconds):
        job = Job(feed, None, 2, time.perf_counter() + seconds, None, SILENT)
        size, _, _, blocks = planning.Planner(weights, job, "auto", None)(None, "late", None, None)
        return size, min(blocks, 7)

    assert [plan(seconds) for seconds in (1000, 45, 14)] == [(224, 7), (224, 1), (160, 1)]
