import csv
import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from conftest import SHARED, shared
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image

from tellapart import Images, TellapartError, read_image
from tellapart.core.errors import ImageError
from tellapart.data.codecs import jpeg_xl_size
from tellapart.data.conversion import Conversion
from tellapart.data.depth import common_range, own_range
from tellapart.data.source import Content

PHOTO = load_sample_image("china.jpg")[::4, ::4].copy()
MANIFEST = SHARED / "formats" / "MANIFEST.tsv"
CASES = (
    list(csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t"))
    if MANIFEST.exists()
    else [{"file": "absent"}]
)


def gap(picture, expected=PHOTO):
    return np.abs(np.asarray(picture, float) - expected).mean()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_sample_formats_match_another_decoder(case):
    formats = shared("formats")
    path = formats / "files" / case["file"]
    if case["check"] == "refuse":
        with pytest.raises(TellapartError, match=case["file"]):
            read_image(path)
        return
    Content.of(path, "").probe()
    picture = read_image(path)
    assert (picture.mode, picture.size) == ("RGB", (int(case["width"]), int(case["height"])))
    expected = Image.open(formats / "expected" / case["expected"]).convert("RGB")
    pair = [np.asarray(x, float) for x in (picture.resize(expected.size, Image.BOX), expected)]
    if case["check"] == "shape":
        pair = [(x - x.mean()) / (x.std() or 1) for x in pair]
    assert gap(*pair) <= float(case["tolerance"])


@pytest.mark.parametrize("suffix", ["png", "tif", "jxl"])
def test_deep_colour_keeps_its_low_bytes(tmp_path, suffix):
    deep = PHOTO.astype(np.uint16) + 1024
    imagecodecs.imwrite(
        tmp_path / f"a.{suffix}", deep, **{"lossless": True} if suffix == "jxl" else {}
    )
    assert_array_equal(Images([tmp_path / f"a.{suffix}"])[0], deep)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_tiff_is_turned_as_pillow_turns_pictures(tmp_path, orientation):
    tifffile.imwrite(
        tmp_path / "a.tif", PHOTO.astype(np.uint16), extratags=[(274, "H", 1, orientation)]
    )
    reference = Image.fromarray(PHOTO)
    reference.getexif()[274] = orientation
    assert_array_equal(Images([tmp_path / "a.tif"])[0], ImageOps.exif_transpose(reference))


def test_damaged_exif_does_not_lose_the_image(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png", exif=b"Exif\0\0nonsense")
    assert gap(read_image(tmp_path / "a.png")) == 0


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize(("count", "dtype"), [(4, np.uint8), (7, np.uint8), (13, np.uint16)])
def test_many_bands_are_chosen_or_refused(tmp_path, planar, count, dtype):
    bands = np.dstack([np.zeros((*PHOTO.shape[:2], count - 3)), PHOTO[:, :, ::-1]]).astype(dtype)
    layout = {"photometric": "minisblack", "planarconfig": "separate" if planar else "contig"}
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(bands, 2, 0) if planar else bands, **layout)
    with pytest.raises(TellapartError, match=rf"a\.tif: it has {count} bands.*--bands"):
        read_image(tmp_path / "a.tif")
    assert gap(read_image(tmp_path / "a.tif", bands=(count, count - 1, count - 2))) < 2
    with pytest.raises(TellapartError, match=f"only {count}"):
        read_image(tmp_path / "a.tif", bands=(count + 1,))


def test_tiff_pages_can_be_chosen_as_bands(tmp_path):
    pages = [Image.fromarray(PHOTO[:, :, channel]) for channel in range(3)]
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    assert Content.of(tmp_path / "a.tif", "").probe() == (False, True)
    assert gap(read_image(tmp_path / "a.tif"), PHOTO[:, :, :1]) == 0
    assert gap(read_image(tmp_path / "a.tif", bands=(1, 2, 3))) == 0


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("shape", [(8, 8), (64, 96), (33, 44), (107, 160), (600, 9), (5, 9000)])
def test_jpeg_xl_size_is_read_from_the_header(shape, container):
    data = imagecodecs.jpegxl_encode(np.zeros(shape, np.uint8), usecontainer=container)
    assert jpeg_xl_size(bytes(data)) == shape[::-1]


@pytest.mark.parametrize(("kind", "sign"), [("MONOCHROME2", 1), ("MONOCHROME1", -1)])
def test_dicom_is_read_or_names_its_extra(tmp_path, monkeypatch, kind, sign):
    pydicom = pytest.importorskip("pydicom")
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(PHOTO[:, :, 0].astype(np.uint16) * 16, kind, 12)
    dataset.save_as(tmp_path / "IM0001", enforce_file_format=True)
    shown = np.asarray(read_image(tmp_path / "IM0001"))[:, :, 0]
    assert sign * np.corrcoef(shown.ravel(), PHOTO[:, :, 0].ravel())[0, 1] > 0.999
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(TellapartError, match=r"IM0001.*pip install pydicom"):
        read_image(tmp_path / "IM0001")


def test_heic_is_read_or_names_its_extra(tmp_path, monkeypatch):
    pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(PHOTO)).save(
        tmp_path / "a.heic", quality=95
    )
    assert gap(read_image(tmp_path / "a.heic")) < 4
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(TellapartError, match="pip install pillow-heif"):
        read_image(tmp_path / "a.heic")


def png_claiming(width, height):
    buffer = io.BytesIO()
    Image.new("L", (1, 1)).save(buffer, "PNG")
    data = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [18_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png_claiming(side, side))
    with pytest.raises(TellapartError, match="limit of 300 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_phone_photo_is_within_the_limit():
    assert Content("a", png_claiming(16320, 12240)).probe() == (False, False)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "gif", "bmp"])
def test_a_cut_file_is_refused_by_name(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(PHOTO).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(TellapartError, match=path.name):
        read_image(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "gif", "bmp", "avif"])
def test_random_damage_gives_a_picture_or_a_named_error(suffix):
    buffer = io.BytesIO()
    Image.fromarray(PHOTO[:24, :24]).save(buffer, Image.registered_extensions()[f".{suffix}"])
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(100):
        damaged = np.frombuffer(buffer.getvalue(), np.uint8).copy()
        damaged[rng.integers(min(len(damaged), 400), size=2)] ^= 1 << rng.integers(
            8, dtype=np.uint8
        )
        try:
            outcomes.add(Conversion(32)(Content("a", damaged.tobytes())).shape)
        except ImageError as error:
            outcomes.add(error.name)
    assert outcomes <= {(32, 32, 3), "a"}


def test_raw_files_are_not_mistaken_for_their_preview(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.NEF", "TIFF")
    with pytest.raises(TellapartError, match="camera raw"):
        read_image(tmp_path / "a.NEF")


def test_every_form_of_one_picture_converts_alike(tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    opaque = np.dstack([PHOTO, np.full(PHOTO.shape[:2], 255, np.uint8)])
    forms = [
        *(tmp_path / "a.png", Image.open(tmp_path / "a.png"), PHOTO, opaque, opaque / 255),
        *(PHOTO / 255, PHOTO.astype(int), PHOTO.astype(np.uint16) * 257, np.moveaxis(PHOTO, 2, 0)),
    ]
    expected = Image.fromarray(PHOTO).resize((64, 64), Image.BICUBIC)
    for form in forms:
        assert_array_equal(Conversion(64)(Content.of(form, "a")), expected)


def test_shrinking_in_the_jpeg_decoder_changes_little(tmp_path):
    Image.fromarray(PHOTO).resize((3000, 2000), Image.BICUBIC).save(tmp_path / "a.jpg", quality=95)
    exact = Image.open(tmp_path / "a.jpg").resize((224, 224), Image.BICUBIC)
    assert gap(Conversion(224)(Content.of(tmp_path / "a.jpg", "a")), np.asarray(exact)) < 1.5


def test_one_range_keeps_brightness_between_images():
    dim, bright = (np.atleast_3d(PHOTO[:, :, 0].astype(np.uint16) + base) for base in (9000, 9255))
    dim[5, 5] = 65535  # A hot pixel.
    conversion = Conversion(64, common_range(map(own_range, (dim, bright))))
    means = [conversion(Content.of(image, "a")).mean() for image in (dim, bright)]
    assert_allclose(means[1] - means[0], 127.5, atol=3)


@pytest.mark.filterwarnings("error")
def test_missing_float_values_do_not_spoil_the_picture(tmp_path):
    values = PHOTO[:, :, 0].astype(np.float32)
    values[:2], values[2:4], values[4, 4] = np.nan, -3.4e38, np.inf
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert gap(np.asarray(read_image(tmp_path / "a.tif"))[5:], PHOTO[5:, :, :1]) < 4


@pytest.mark.parametrize(
    "given", ["a.png", PHOTO, np.zeros((9, 9, 4)), np.zeros((5, 64)), Image.new("L", (9, 9))]
)
def test_one_image_is_not_taken_for_many(given):
    with pytest.raises(TellapartError, match="list"):
        Images(given)
