import numpy as np
import pytest
from conftest import rows, summary, tellapart, weights_or_skip
from PIL import Image

from tellapart import TellapartError, fit_normal, load
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.dataset import Dataset, Row
from tellapart.data.detectors import for_detector, normal_and_rest
from tellapart.model.onnx_form import onnx_form

SIZE = 112


def part(seed, *, flawed=False):
    """Stripes that are the same in every part, so that each is a near copy of the others."""
    stripes = 120 + 40 * np.sin(np.arange(SIZE) / 3)[:, None, None] * np.ones((1, SIZE, 3))
    pixels = stripes + np.random.default_rng(seed).normal(0, 5, stripes.shape)
    if flawed:
        pixels[16:26, 86:96] = 230, 30, 30
    return pixels.astype(np.uint8)


@pytest.fixture(scope="module")
def factory(tmp_path_factory):
    weights_or_skip(DEFAULT_BACKBONE)
    root, seeds = tmp_path_factory.mktemp("factory"), iter(range(999))
    for folder, count in {"train/good": 60, "test/good": 40, "test/spot": 6}.items():
        (root / "parts" / folder).mkdir(parents=True)
        for number in range(count):
            pixels = part(next(seeds), flawed="spot" in folder)
            Image.fromarray(pixels).save(root / "parts" / folder / f"{number}.png")
    tellapart("train", root / "parts", "-o", root / "run", "--normal-only", "--size", SIZE)
    return root


def test_flaws_are_found_and_good_parts_pass(factory, visit):
    figures = summary(factory / "run")
    good, anomalous = figures["test_details"]["classes"]
    assert (figures["classes"], figures["estimate"]) == (["good", "anomalous"], None)
    assert (anomalous["images"], anomalous["recall"]["value"]) == (6, 1)
    assert good["recall"]["value"] >= 0.9
    assert figures["decision"]["false_alarms"] == 0.05
    tellapart("report", factory / "run")
    assert visit(factory / "run").locator(".pair img").count() == 24


def test_the_heat_lies_on_the_flaw(factory, tmp_path):
    model = load(factory / "run")
    flawed, sound = model.classify([part(500, flawed=True), part(500)])
    assert np.unravel_index(flawed.heat.argmax(), (8, 8)) == (1, 6)
    # An alarm is the mean of the eight hottest patches passing 1.
    for answer in (flawed, sound):
        assert (np.sort(answer.heat, None)[-8:].mean() > 1) == (answer.label == "anomalous")
    assert onnx_form(model)(part(500, flawed=True))[1] == 1
    answers = rows(
        tellapart("predict", factory / "run", factory / "parts/test", "--heat-maps", tmp_path)
    )
    assert len(list(tmp_path.iterdir())) == sum(one["label"] == "anomalous" for one in answers)


def test_a_looser_rate_flags_more_and_a_rate_beyond_the_evidence_is_refused(factory):
    model, new = load(factory / "run"), [part(seed) for seed in range(600, 660)]
    share = (model.decide(false_alarms=0.7).predict(new) == "anomalous").mean()
    assert (model.predict(new) == "anomalous").mean() < share <= 0.8
    with pytest.raises(TellapartError, match="at least 299"):
        fit_normal(new, false_alarms=0.01, size=SIZE)
    assert fit_normal(new[:10], size=SIZE).policy.false_alarms == 0.26


def test_the_good_class_is_never_guessed():
    mixed = Dataset([Row("", name, (name,)) for name in ("working", "cracked")])
    with pytest.raises(TellapartError, match="--normal NAME"):
        normal_and_rest(mixed, ())
    assert normal_and_rest(mixed, ["Working"])[0].labels == ["working"]
    assert normal_and_rest(mixed, ["*"])[0].labels == ["normal", "normal"]
    assert for_detector(mixed, "working", "anomalous").labels == ["working", "anomalous"]
    with pytest.raises(TellapartError, match="none is good"):
        for_detector(mixed, "good", "anomalous")
