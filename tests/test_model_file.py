import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import DIGITS
from numpy.testing import assert_allclose, assert_array_equal

from tellapart import ImageClassifier, TellapartError, load
from tellapart.model.archive import to_bytes
from tellapart.model.onnx_form import onnx_form

IMAGES = (DIGITS.images * 15).astype(np.uint8)
GRAPH = "members/0/views0.onnx"


@pytest.fixture(scope="module")
def model():
    labels = np.array(["零", "один", "é"])[DIGITS.target[:200].clip(max=2)]
    return ImageClassifier(method="ridge", backbone=None, size=96).fit(IMAGES[:200], labels).model_


@pytest.fixture
def load_edited(model, tmp_path):
    def load_with(name, edit):
        with (
            zipfile.ZipFile(io.BytesIO(to_bytes(model))) as old,
            zipfile.ZipFile(tmp_path / "m", "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for part in old.namelist():
                new.writestr(part, edit(old.read(part)) if part == name else old.read(part))
        return load(tmp_path / "m")

    return load_with


def test_a_format_1_file_still_gives_its_answers():
    stored = Path(__file__).parent / "stored"
    expected = json.loads((stored / "format-1.json").read_text(encoding="utf-8"))
    model = load(stored / "format-1.tellapart")
    assert model.predict(IMAGES[1000:1010]).tolist() == expected["labels"]
    assert_allclose(model.predict_proba(IMAGES[1000:1010]), expected["probabilities"], atol=0.01)


def test_several_members_are_saved_and_averaged(model, tmp_path):
    [member] = model.members
    replace(model, members=(replace(member, weight=0.25), replace(member, weight=0.75))).save(
        tmp_path
    )
    assert_allclose(
        load(tmp_path).predict_proba(IMAGES[:5]), model.predict_proba(IMAGES[:5]), atol=1e-5
    )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"costs": [[0, 90, 1], [1, 0, 1], [900, 1, 0]]},
        {"positive": "零", "threshold": 0.001, "abstain_below": 0.99},
    ],
)
def test_the_onnx_form_matches_predict(model, settings):
    model = model.decide(**settings)
    graph = onnx_form(model)
    probabilities, labels, flags, *_ = zip(
        *(graph(np.dstack([image] * 3)) for image in IMAGES[200:260]), strict=True
    )
    assert_allclose(probabilities, model.predict_proba(IMAGES[200:260]), atol=0.01)
    classes = json.loads(graph.session.get_modelmeta().custom_metadata_map["classes"])
    assert_array_equal(np.array([*classes, None])[list(labels)], model.predict(IMAGES[200:260]))
    assert_array_equal(flags, [one.unfamiliar for one in model.classify(IMAGES[200:260])])
    assert 0 < sum(flags) < 60


def test_a_file_with_decisions_still_gives_its_answers():
    path = Path(__file__).parent / "stored/format-3-decisions.tellapart"
    model, expected = load(path), json.loads(path.with_suffix(".json").read_bytes())
    answers = [[p.label, p.unfamiliar, list(p.labels)] for p in model.classify(IMAGES[1000:1040])]
    assert answers == expected["answers"]
    assert model.decide(recall=0.9).decision.threshold == pytest.approx(expected["for recall"])


def test_a_format_1_file_takes_the_decisions_that_need_no_scores(tmp_path):
    model = load(Path(__file__).parent / "stored/format-1.tellapart")
    costs = 1 - np.eye(len(model.classes))
    costs[:, 1:] += 1e9
    model.decide(costs=costs).save(tmp_path)
    answers = list(load(tmp_path).classify(IMAGES[:10]))
    assert {(one.label, one.unfamiliar) for one in answers} == {(model.classes[0], None)}
    with pytest.raises(TellapartError, match="no held-out scores"):
        model.decide(coverage=0.9)


def test_a_newer_format_says_to_upgrade(load_edited):
    with pytest.raises(TellapartError, match=r"format 9.*Upgrade"):
        load_edited("manifest.json", lambda text: text.replace(b'"format": 4', b'"format": 9'))


def test_foreign_files_are_named_as_such(tmp_path):
    np.savez(tmp_path / "a.npz", a=1)
    (tmp_path / "b.pkl").write_bytes(b"\x80\x04K\x01.")
    for name in ("a.npz", "b.pkl"):
        with pytest.raises(TellapartError, match=f"{name} is not a tellapart model"):
            load(tmp_path / name)


def test_random_damage_is_noticed_or_harmless(model, tmp_path):
    whole, expected = to_bytes(model), model.predict_proba(IMAGES[:1])
    rng = np.random.default_rng(0)
    for position in [*rng.integers(len(whole), size=60), *-rng.integers(1, 600, size=60)]:
        (tmp_path / "m").write_bytes(whole[:position] + b"\xa5" + whole[position:][1:])
        try:
            opened = load(tmp_path / "m")
        except TellapartError:
            continue
        assert_array_equal(opened.predict_proba(IMAGES[:1]), expected)
    (tmp_path / "m").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(TellapartError, match="cut short"):
        load(tmp_path / "m")


def test_a_pickled_array_is_never_run(load_edited, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    buffer = io.BytesIO()
    np.save(buffer, np.array([Touch()]))
    with pytest.raises(TellapartError, match="damaged"):
        load_edited("decision/gains.npy", lambda _: buffer.getvalue())
    assert not (tmp_path / "touched").exists()


def point_outside(graph):
    graph.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    graph.graph.initializer[0].external_data.add(key="location", value="other.bin")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (point_outside, "outside the model"),
        (lambda graph: setattr(graph.graph.node[0], "domain", "com.microsoft"), "operator"),
        (lambda graph: graph.metadata_props.add(key="ort_config", value="{}"), "settings"),
        (
            lambda graph: graph.graph.node.append(
                onnx.helper.make_node("Loop", [], [], body=onnx.GraphProto())
            ),
            "nests",
        ),
    ],
)
def test_a_graph_may_hold_only_arithmetic(load_edited, edit, message):
    def edited(data):
        graph = onnx.load_from_string(data)
        edit(graph)
        return graph.SerializeToString()

    with pytest.raises(TellapartError, match=message):
        load_edited(GRAPH, edited)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"size": 96', b'"size": 64'),
        (b'"size": 96', b'"size": 99999'),
        (b"0/bias", b"0/weights"),
        (b'"weight": 1.0', b'"weight": NaN'),
    ],
)
def test_parts_that_do_not_fit_are_damage(load_edited, old, new):
    with pytest.raises(TellapartError, match="damaged"):
        load_edited("manifest.json", lambda text: text.replace(old, new))


def test_an_archive_that_unpacks_hugely_is_refused(load_edited):
    with pytest.raises(TellapartError, match="unpacks"):
        load_edited(GRAPH, lambda _: bytes(20_000_000))
