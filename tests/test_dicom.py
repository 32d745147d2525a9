import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import QUICK, digits, summary, tellapart
from numpy.testing import assert_allclose

from tellapart import TellapartError, load, read_image
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content

pydicom = pytest.importorskip("pydicom")
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def scan(path, pixels, kind="MONOCHROME2", **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = pydicom.uid.CTImageStorage, "CT"
    dataset.set_pixel_data(pixels.astype(np.uint16), kind, 12)
    dataset.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def linear(values, centre, width):
    """PS3.3, section C.11.2.1.2."""
    return 255 * ((values - (centre - 0.5)) / (width - 1) + 0.5).clip(0, 1)


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize("function", ["LINEAR", "SIGMOID"])
def test_the_window_comes_after_the_rescale_and_before_the_inversion(tmp_path, kind, function):
    stored = np.arange(0, 1024).reshape(32, 32)
    window = {"WindowCenter": [40, 900], "WindowWidth": [400, 10], "VOILUTFunction": function}
    path = scan(tmp_path / "a", stored, kind, RescaleSlope=2, RescaleIntercept=-1000, **window)
    units = 2 * stored - 1000
    shown = (
        linear(units, 40, 400) if function == "LINEAR" else 255 / (1 + np.exp((40 - units) / 100))
    )
    expected = 255 - shown if kind == "MONOCHROME1" else shown
    assert_allclose(np.asarray(read_image(path))[:, :, 0], expected, atol=0.51)


def test_a_model_from_before_windows_goes_on_without_them(tmp_path):
    stored = 4 * np.arange(1024).reshape(32, 32)
    content = Content.of(scan(tmp_path / "a", stored, WindowCenter=40, WindowWidth=80), "")
    old = load(Path(__file__).parent / "stored/format-3.tellapart").members[0].extractor.conversion
    picture = Conversion(32, (0, 4095), windowed=old.windowed).picture(content, least_side=0)
    assert_allclose(np.asarray(picture), stored * 255 / 4095, atol=0.51)


@pytest.mark.parametrize("form", ["", "_bigendian", "_RLE", "_jp2klossless", "_implicit"])
def test_a_sample_scan_is_the_same_in_every_encoding(form):
    plain = pydicom.dcmread(SAMPLES / "MR_small.dcm")
    expected = linear(plain.pixel_array, plain.WindowCenter, plain.WindowWidth)
    assert_allclose(
        np.asarray(read_image(SAMPLES / f"MR_small{form}.dcm"))[:, :, 0], expected, atol=0.51
    )


def test_every_sample_file_is_read_or_refused_with_a_cause():
    read = 0
    for path in SAMPLES.glob("*.dcm"):
        try:
            with warnings.catch_warnings(action="ignore"):
                picture, header = read_image(path), pydicom.dcmread(path, force=True)
        except TellapartError:
            continue
        assert picture.size == (header.Columns, header.Rows)
        read += 1
    assert read >= 40


def test_the_patient_is_the_group_and_stays_out_of_the_results(tmp_path, visit):
    for name, digit in {"a": 0, "b": 1}.items():
        for number, pixels in enumerate(digits(digit, 18)):
            patient = number // 3 if number < 17 else 0
            scan(
                tmp_path / f"data/{'train' if number < 12 else 'test'}/{name}/{number}.dcm",
                pixels,
                PatientID=f"SECRET{patient}",
                PatientName="SECRET^Name",
                BurnedInAnnotation="YES" if name == "a" else "NO",
            )
    result = tellapart("train", tmp_path / "data", "-o", run := tmp_path / "run", *QUICK)
    figures = summary(run)
    assert figures["estimate_details"]["groups"] == 4
    assert [one["reason"] for one in figures["skipped"]] == [
        "its patient is in the training data"
    ] * 2
    with zipfile.ZipFile(run / "model.tellapart") as model:
        texts = [model.read(name) for name in model.namelist()]
    texts += [(run / name).read_bytes() for name in ("report.html", "summary.json")]
    for text in [*texts, (result.stdout + result.stderr).encode()]:
        assert b"SECRET" not in text
        assert b"patient #" not in text
    assert b"SECRET" not in (run / "state/images.json").read_bytes()
    shown = visit(run).eval_on_selector_all("img", "all => all.map(one => one.alt)")
    assert {name.split("/")[1] for name in shown} == {"b"}
