"""The networks as estimators: learning, repeating, resuming and recovering."""

import pickle
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import DEVICES, DIGITS, write_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from tellapart import TellapartError, distort
from tellapart.nets import (
    CNNClassifier,
    MLPClassifier,
    ResNetClassifier,
    STNClassifier,
    attention_picture,
    feature_maps_picture,
    filters_picture,
    schedule,
    stepper,
    trainer,
)
from tellapart.nets.feed import Feed
from tellapart.nets.intake import lighting_spread
from tellapart.nets.mirroring import is_harmless
from tellapart.nets.network import Network

IMAGES, LABELS = (DIGITS.images * 15).astype(np.uint8), DIGITS.target
TRAIN, NEW = (IMAGES[:1400], LABELS[:1400]), (IMAGES[1400:], LABELS[1400:])
LARGE = IMAGES.repeat(2, axis=1).repeat(2, axis=2)


def small(**settings):
    return CNNClassifier(**{"channels": 8, "steps": 40, "device": "cpu"} | settings)


def weights(model):
    return torch.cat([value.flatten().float() for value in model.network_.state_dict().values()])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(hidden=(32, 32, 32)),
        CNNClassifier(channels=16, optimizer="sgd"),
        CNNClassifier(channels=16, batch_norm=False, precision="bfloat16", depth=1),
        ResNetClassifier(layers=8, width=8, stochastic_depth=0.3),
        STNClassifier(channels=8, at=(0, 1), windows=2, zoom=0.8),
    ],
    ids=repr,
)
def test_each_network_learns_and_survives_pickling(model, device):
    model = clone(model).set_params(steps=120, batch_size=32, device=device).fit(*TRAIN)
    assert model.score(*NEW) > 0.85
    copy = pickle.loads(pickle.dumps(model)).set_params(device="cpu")
    assert (copy.predict(NEW[0]) == model.predict(NEW[0])).mean() >= 0.99
    assert_allclose(copy.predict_proba(NEW[0][:1]), copy.predict_proba(NEW[0])[:1], atol=1e-5)


def test_the_layers_of_a_go_policy_have_the_published_sizes():
    boards = np.zeros((2, 19, 19, 48), np.uint8)
    model = CNNClassifier(
        channels=(192, 192, 1), kernel=(5, 3, 1), depth=1, batch_norm=False, steps=1
    )
    body = model.fit(boards, [0, 1]).network_.body
    sizes = [sum(weights.numel() for weights in layer.parameters()) for layer in body]
    assert [size for size in sizes if size] == [230_592, 331_968, 193]
    assert model.network_.head.in_features == 19 * 19


def test_a_transformer_helps_on_moved_digits():
    images, labels = np.tile(LARGE[:1400], (4, 1, 1)), np.tile(TRAIN[1], 4)
    train, new = distort(images, "RTS"), distort(LARGE[1400:], "RTS", 1)
    common = {
        "hidden": 64,
        "steps": 400,
        "batch_size": 64,
        "shift": 0,
        "colour": 0,
        "optimizer": "adamw",
    }
    plain = MLPClassifier(**common).fit(train, labels)
    looking = STNClassifier(channels=None, shrink=2, localiser="dense", **common).fit(train, labels)
    assert 1 - looking.score(new, NEW[1]) < 0.75 * (1 - plain.score(new, NEW[1]))
    assert attention_picture(looking, new[:5]).size == (5 * 98 + 2, 2 * 98 + 2)
    assert np.asarray(filters_picture(looking)).std() > 10
    with pytest.raises(TellapartError, match="no spatial transformer"):
        attention_picture(plain, new)


def test_a_feature_map_is_the_filters_response():
    model = small(steps=1, depth=1).fit(*TRAIN)
    model.network_.body[0].weight.data.zero_()[0, 0, 1, 1] = 1
    picture = np.asarray(feature_maps_picture(model, IMAGES[:1], most=1), float)
    image, response = picture[2:98, 2:98, 0], picture[2:98, 100:196, 0]
    expected = (image / 255 * IMAGES[0].max() - model.network_.mean.item()).clip(min=0)
    assert_allclose(response, 255 * expected / expected.max(), atol=2)


def test_a_seed_and_a_step_count_repeat_whatever_the_budget():
    before = torch.get_rng_state()
    settings = {"rotation": 10, "erase": 0.2, "pooling": "fractional"}
    first = small(**settings).fit(*TRAIN)
    assert_array_equal(torch.get_rng_state(), before)
    assert_array_equal(weights(small(budget=1e4, **settings).fit(*TRAIN)), weights(first))
    assert not torch.equal(weights(small(random_state=1, **settings).fit(*TRAIN)), weights(first))


@pytest.mark.parametrize("slowdown", [1, 3])
def test_the_rate_has_decayed_when_time_is_up(monkeypatch, slowdown):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(schedule, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    pace, progress, rates = schedule.Pace(10**6, 100, reserve=2), 0.0, []
    while progress < 1:
        before, progress = progress, pace.after(len(rates), progress)
        rates.append(schedule.rate_at((before + progress) / 2))
        seconds = 5 if len(rates) == 1 else 0.1 * (slowdown if clock.now > 50 else 1)
        clock.now += seconds
        pace.timed(seconds)
    assert 99 < clock.now <= 100
    assert max(rates) > 0.98
    assert rates[-1] < 0.01


def test_a_budget_cuts_the_steps_short():
    assert 2 < small(steps=10**7, budget=0.5).fit(*TRAIN).n_steps_ < 10**5


def on_step(monkeypatch, action):
    """Call ``action(number, stepper)`` before each step."""
    numbers, original = count(1), stepper.Stepper.__call__

    def call(self, *arguments):
        action(next(numbers), self)
        return original(self, *arguments)

    monkeypatch.setattr(stepper.Stepper, "__call__", call)


def test_an_interrupted_training_ends_as_an_unbroken_one(monkeypatch, tmp_path):
    model = small(steps=50, rotation=10, checkpoint=tmp_path)
    whole = clone(model).fit(*TRAIN, validation=NEW)
    monkeypatch.setattr(trainer, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(trainer, "_WORK_PER_SAVE", 0)
    taken = []

    def interrupt(number, _):
        taken.append(number)
        if number == 32:
            raise KeyboardInterrupt

    on_step(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*TRAIN, validation=NEW)
    assert clone(model).fit(IMAGES[1:1401], TRAIN[1], validation=NEW).n_steps_ == 50
    assert len(taken) == 32 + 50  # Other images start afresh.
    model.fit(*TRAIN, validation=NEW)
    assert len(taken) == 32 + 50 + 19
    assert_array_equal(weights(model), weights(whole))
    assert [point["loss"] for point in model.curve_] == [point["loss"] for point in whole.curve_]
    assert not list(tmp_path.iterdir())


def test_a_loss_that_stops_being_finite_loses_two_rounds_at_most(monkeypatch):
    taken = []

    def spoil(number, own):
        taken.append(number)
        if number == 83:
            own._network.head.weight.data[0, 0] = torch.nan

    on_step(monkeypatch, spoil)
    model = small(steps=100).fit(*TRAIN)
    assert len(taken) == 110
    assert model.score(*NEW) > 0.85
    assert "stopped being finite" in model.notes_[0]


def test_a_rate_far_too_high_is_lowered_or_named():
    settings = {"batch_norm": False, "optimizer": "sgd", "steps": 100}
    lowered = MLPClassifier(learning_rate=1000, **settings).fit(*TRAIN)
    assert weights(lowered).isfinite().all()
    assert "of the learning rate" in lowered.notes_[0]
    with pytest.raises(TellapartError, match=r"not finite.*learning_rate"):
        MLPClassifier(learning_rate=1e30, **settings).fit(*TRAIN)


def with_room_for(monkeypatch, most):
    original = Network.features

    def features(self, images, augment=None):
        if len(images) > most:
            raise torch.OutOfMemoryError
        return original(self, images, augment)

    monkeypatch.setattr(Network, "features", features)


def test_a_full_device_takes_the_same_steps_in_pieces(monkeypatch):
    model = small(batch_norm=False, dropout=0, batch_size=64, optimizer="sgd", steps=10)
    expected = clone(model).fit(*TRAIN).predict_proba(NEW[0])
    with_room_for(monkeypatch, 20)
    assert_allclose(model.fit(*TRAIN).predict_proba(NEW[0]), expected, atol=1e-4)
    assert "4 pieces" in model.notes_[0]
    with_room_for(monkeypatch, 1)
    with pytest.raises(TellapartError, match="out of memory"):
        model.fit(*TRAIN)


@pytest.mark.parametrize("images", [2, 17, 33])
def test_no_batch_has_one_image(images):
    model = MLPClassifier(hidden=8, batch_size=16, epochs=3).fit(
        IMAGES[:images], LABELS[:images] % 2
    )
    assert model.curve_[-1]["epoch"] == pytest.approx(3, abs=0.8)


def test_a_streamed_array_trains_as_one_in_memory(tmp_path):
    np.save(tmp_path / "images.npy", TRAIN[0])
    streamed = small().fit(np.load(tmp_path / "images.npy", mmap_mode="r"), TRAIN[1])
    assert_array_equal(weights(streamed), weights(small().fit(*TRAIN)))


def test_files_beyond_memory_go_through_the_disk(tmp_path, monkeypatch, cache_folder):
    paths = sorted(write_classes(tmp_path / "data", {"a": 0, "b": 1}, 20).glob("*/*"))
    labels, seen = [path.parent.name for path in paths], []
    expected = weights(small().fit(paths, labels))
    monkeypatch.setattr("tellapart.nets.reading.memory_of", lambda _: 100)
    on_step(monkeypatch, lambda _, own: seen.append(type(own._feed.pixels)))
    assert_array_equal(weights(small().fit(paths, labels)), expected)
    assert set(seen) == {np.memmap}
    assert not list(cache_folder.parent.iterdir())


def test_validation_images_choose_the_checkpoint_and_are_not_learned(monkeypatch):
    def ruin(number, own):
        if number % 100 == 0:
            own._network.head.weight.data *= -1

    on_step(monkeypatch, ruin)
    held = NEW[0][:100], NEW[1][:100]
    model, plain = small(steps=100).fit(*TRAIN, validation=held), small(steps=100).fit(*TRAIN)
    assert [point["loss"] for point in model.curve_] == [point["loss"] for point in plain.curve_]
    assert plain.score(*held) == model.curve_[-1]["validation_accuracy"] < 0.1
    assert 0.8 < model.score(*held) in [point["validation_accuracy"] for point in model.curve_]


@pytest.mark.parametrize("label_is_direction", [True, False])
def test_mirroring_is_used_only_where_it_keeps_the_label(label_is_direction):
    rng = np.random.default_rng(0)
    sideways, flipped = rng.integers(2, size=(2, 500)).astype(bool)
    ramp = np.tile(np.linspace(0, 150, 16), (16, 1))
    images = np.array([(ramp if label_is_direction or own else ramp.T) for own in sideways])
    images[flipped] = images[flipped, :, ::-1]
    images = (images + rng.integers(100, size=images.shape)).astype(np.uint8)
    labels = flipped if label_is_direction else sideways
    model = small(steps=100, views=2).fit(images[:400], labels[:400], (images[400:], labels[400:]))
    assert any("mirroring" in note for note in model.notes_) != label_is_direction
    plain, mirrored = (model.predict_proba(own) for own in (images[:9], images[:9, :, ::-1]))
    assert np.allclose(plain, mirrored, atol=1e-4) != label_is_direction
    assert model.score(images[400:], labels[400:]) == 1


def test_classes_not_yet_told_apart_forbid_mirroring():
    truth = np.arange(600) % 6
    scores = np.eye(6)[truth]
    assert is_harmless(scores, scores, truth)
    scores[truth < 2, :2] = 1 + np.random.default_rng(0).random((200, 2))
    assert not is_harmless(scores, scores, truth)


def test_light_is_changed_as_much_as_it_varies_within_a_class():
    labels = np.arange(200) % 2
    by_class = (60 + 120 * labels)[:, None, None, None] * np.ones((8, 8, 3))
    assert lighting_spread(Feed(by_class, labels, "cpu")) == 0
    assert lighting_spread(Feed(by_class, np.arange(200) // 100, "cpu")) > 1
    dots = np.arange(100).reshape(10, 10, 1) <= np.arange(200)[:, None, None, None] // 10
    assert lighting_spread(Feed(200 * dots, labels, "cpu")) == 0


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CNNClassifier(channels=(4, 4), kernel=5, depth=1, padding="none"), "8 x 8.*at least 13"),
        (CNNClassifier(kernel=17, padding="reflect", depth=1, channels=4), "at least 9"),
        (CNNClassifier(device="cuda:99"), "absent"),
        (CNNClassifier(padding="wrap"), "padding must be one of"),
        (CNNClassifier(epochs=1, steps=1), "not both"),
        (CNNClassifier(rotation=-1), "rotation must be"),
        (MLPClassifier(hidden=10**12), "GB of memory"),
        (ResNetClassifier(layers=18), "6n \\+ 2"),
        (STNClassifier(at=4), "1 stages"),
    ],
)
def test_unusable_settings_are_named(model, message):
    with pytest.raises(TellapartError, match=message):
        model.fit(*TRAIN)


def test_images_of_another_shape_are_refused():
    with pytest.raises(TellapartError, match=r"\(8, 7, 1\).*\(8, 8, 1\)"):
        small(steps=1).fit(*TRAIN).predict(IMAGES[:, :, 1:])
