import numpy as np
import pytest
import torch
from conftest import rows, summary, tellapart
from PIL import Image
from sklearn.datasets import load_sample_images

from tellapart import TellapartError, load, zero_shot
from tellapart.core.errors import WeightsUnavailableError
from tellapart.core.progress import SILENT
from tellapart.core.settings import WORDS_BACKBONE
from tellapart.model.onnx_form import onnx_form
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.starting import open_sitting

TEMPLE, FLOWER = load_sample_images().images
TEXTS = {"temple": "a Chinese temple on a hill", "flower": "an orange flower"}


@pytest.fixture(scope="module")
def model():
    try:
        return zero_shot(list(TEXTS), TEXTS)
    except WeightsUnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def photos(tmp_path):
    for name, pixels in {"Temple": TEMPLE, "Flower": FLOWER}.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for shift in (0, 60):
            Image.fromarray(pixels[:, shift:]).save(tmp_path / "photos" / name / f"{shift}.jpg")
    return tmp_path / "photos"


def test_the_scores_are_those_of_transformers(model):
    from transformers import AutoModel, AutoProcessor

    inputs = AutoProcessor.from_pretrained(WORDS_BACKBONE)(
        text=list(TEXTS.values()),
        images=[TEMPLE, FLOWER],
        padding="max_length",
        return_tensors="pt",
    )
    with torch.no_grad():
        theirs = AutoModel.from_pretrained(WORDS_BACKBONE)(**inputs).logits_per_image
    ours = [reading.scores for reading in model.read([(TEMPLE, ""), (FLOWER, "")])]
    np.testing.assert_allclose(ours, theirs, atol=1.5)
    assert onnx_form(model)(FLOWER)[1] == 1


def test_a_detector_is_an_ordinary_file_and_unmeasured_until_evaluated(
    model, photos, tmp_path, visit
):
    run = tmp_path / "run"
    assert "unmeasured" in tellapart("zero-shot", "flower", "-o", run).stdout
    assert (summary(run)["estimate"], summary(run)["test"]) == (None, None)
    assert "unmeasured" in visit(run).inner_text(".verdict")
    assert (run / "model.tellapart").stat().st_size < 110e6  # With the text tower, twice that.
    labels = [one["label"] for one in rows(tellapart("predict", run, photos))]
    assert labels == ["flower", "flower", "other", "other"]
    tellapart("evaluate", run, photos, "-o", tmp_path / "scored")
    assert summary(tmp_path / "scored")["test"]["accuracy"] == 1
    assert load(run).decide(threshold=0.9).decision.threshold == 0.9


def test_labelling_starts_from_the_words(model, photos, tmp_path):
    table, options = tmp_path / "labels.csv", Options(backbone=None, size=64)
    sitting = open_sitting(photos, table, options, Ledger(SILENT), classes=["temple", "flower"])
    tiles = sitting.grid().tiles
    assert [tile.suggested for tile in tiles] == [tile.name[:6].lower() for tile in tiles]
    assert len(tiles) == 4


@pytest.mark.parametrize(
    ("names", "descriptions", "message"),
    [
        (["cat", "Cat"], None, "named twice"),
        (["cat", " "], None, "1 to 200"),
        (["1", "2"], None, "Describe it"),
        (["cat"], {"dog": "a dog"}, "dog is described"),
        ([], None, "at least one"),
    ],
)
def test_unusable_names_are_refused(names, descriptions, message):
    with pytest.raises(TellapartError, match=message):
        zero_shot(names, descriptions)
