"""The hand-designed features."""

import colorsys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import map_coordinates
from skimage.feature import hog, local_binary_pattern
from sklearn.datasets import load_sample_image, make_circles
from sklearn.pipeline import make_pipeline, make_union
from test_features import hog_by_loops

from tellapart import TellapartError
from tellapart.classifiers import LinearClassifier
from tellapart.features import (
    HOG,
    LBP,
    ColourHistogram,
    DenseSIFT,
    PolarCoordinates,
    PolarTransform,
    RawPixels,
    WhitenedPatches,
)
from tellapart.features.designed import designed_graph

PHOTO = load_sample_image("china.jpg")[130:330:2, 100:380:2].copy()
GREY = np.asarray(Image.fromarray(PHOTO).convert("L"))
NOISE = np.random.default_rng(0).random((37, 45, 3))
KINDS = [RawPixels, ColourHistogram, HOG, LBP, DenseSIFT, WhitenedPatches, PolarTransform]


def one(transformer, image):
    return transformer.fit_transform([image])[0]


def test_hog_equals_a_plain_loop():
    assert_allclose(one(HOG(cell=4), NOISE[:16, :16]), hog_by_loops(NOISE[:16, :16], 4), atol=1e-4)


def test_the_default_classifier_has_this_same_hog():
    for image in (np.dstack([GREY[:64, :64]] * 3), PHOTO[:64, :64]):
        [theirs] = designed_graph(64, with_thumbnail=False)(np.ascontiguousarray(image))
        # Where two channels tie for the largest gradient, rounding picks one for the graph.
        is_grey = (image == image[:, :, :1]).all()
        assert_allclose(one(HOG(), image), theirs, atol=1e-5 if is_grey else 0.01)


@pytest.mark.parametrize("image", [GREY, PHOTO, NOISE])
@pytest.mark.parametrize(("cell", "block", "bins"), [(8, 2, 9), (5, 3, 12)])
def test_hog_without_interpolation_is_scikit_images(image, cell, block, bins):
    theirs = hog(
        image, bins, (cell, cell), (block, block), channel_axis=2 if image.ndim == 3 else None
    )
    ours = one(HOG(cell=cell, block=block, bins=bins, interpolate=False), image)
    assert np.quantile(np.abs(ours - theirs), 0.9) < 1e-3  # Only ε differs, in flat regions.
    assert np.corrcoef(ours, theirs)[0, 1] > 0.995


@pytest.mark.parametrize(
    ("points", "radius", "mapping", "method"),
    [
        (8, 1, "raw", "default"),
        (8, 1, "uniform", "nri_uniform"),
        (8, 1.5, "invariant", "uniform"),
        (16, 2, "uniform", "nri_uniform"),
        (24, 3, "invariant", "uniform"),
    ],
)
@pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
def test_lbp_matches_scikit_image(points, radius, mapping, method):
    margin = int(np.ceil(radius))
    codes = local_binary_pattern(NOISE[:, :, 0], points, radius, method)[
        margin:-margin, margin:-margin
    ]
    ours = one(LBP(points=points, radius=radius, mapping=mapping, grid=2), NOISE[:, :, 0]).reshape(
        4, -1
    )
    cells = [cell for half in np.array_split(codes, 2) for cell in np.array_split(half, 2, axis=1)]
    for shares, cell in zip(ours, cells, strict=True):
        assert_allclose(
            shares * cell.size, np.bincount(cell.astype(int).ravel(), None, len(shares)), atol=1e-3
        )


def test_lbp_ignores_brightness_and_takes_flat_as_equal():
    dim = GREY // 16
    assert_array_equal(one(LBP(interpolate=False), dim), one(LBP(interpolate=False), dim**2))
    assert_array_equal(one(LBP(), dim), one(LBP(), 2 * dim + 50))
    assert one(LBP(mapping="raw"), np.full((9, 9), 77, np.uint8))[255] == 1


def sift_by_loops(image, top, left, cell):
    down, across = np.zeros((2, *image.shape))
    down[1:-1], across[:, 1:-1] = image[2:] - image[:-2], image[:, 2:] - image[:, :-2]
    votes, middles = np.zeros((4, 4, 8)), (np.arange(4) + 0.5) * cell - 0.5
    for y, x in np.ndindex(image.shape):
        turn = np.arctan2(down[y, x], across[y, x]) / (np.pi / 4)
        shares = [
            1 - np.abs(y - top - middles) / cell,
            1 - np.abs(x - left - middles) / cell,
            1 - np.abs((turn - np.arange(8) + 4) % 8 - 4),
        ]
        votes += np.hypot(down[y, x], across[y, x]) * np.einsum(
            "i,j,k", *(s.clip(0) for s in shares)
        )
    window = np.exp(-((np.arange(4) - 1.5) ** 2) / 8)
    votes = (votes * np.outer(window, window)[:, :, None]).ravel()
    clipped = np.minimum(votes / np.linalg.norm(votes), 0.2)
    return clipped / np.linalg.norm(clipped)


@pytest.mark.parametrize(("patch", "step"), [(16, 6), (12, 5), (4, 11), (20, 1)])
def test_sift_equals_a_plain_loop(patch, step):
    image = GREY[40:63, 30:59]
    [found] = DenseSIFT(patch=patch, step=step, contrast=0).describe([image])
    rows, columns = (23 - patch) // step + 1, (29 - patch) // step + 1
    assert found.values.shape == (rows * columns, 128)
    for index in (0, columns - 1, columns, rows * columns - 1):
        top, left = np.array(divmod(index, columns)) * step
        assert_array_equal(found.centres[index], [top + patch / 2, left + patch / 2])
        assert_allclose(
            found.values[index], sift_by_loops(image * 1.0, top, left, patch // 4), atol=1e-5
        )


def test_a_quarter_turn_permutes_sift():
    upright, turned = (
        one(DenseSIFT(), x).reshape(4, 4, 8) for x in (GREY[:16, :16], np.rot90(GREY[:16, :16]))
    )
    assert_allclose(np.roll(np.rot90(upright), -2, axis=2), turned, atol=1e-6)


def test_rootsift_gives_the_hellinger_kernel_and_flat_patches_zeros():
    plain, root = (one(DenseSIFT(root=root), GREY).reshape(-1, 128) for root in (False, True))
    kept = plain.any(axis=1)
    assert 0.5 < kept.mean() < 1  # The sky is flat.
    assert_allclose(
        root[kept] ** 2, plain[kept] / plain[kept].sum(axis=1, keepdims=True), atol=1e-6
    )
    assert not root[~kept].any()


@pytest.mark.parametrize(("slope", "is_kept"), [(1.9, False), (2.1, True)])
def test_sifts_contrast_is_a_slope(slope, is_kept):
    ramp = np.tile(np.arange(48) * slope / 255, (48, 1))
    ramp[0, :2], ramp[1, :2] = 0, 1
    assert one(DenseSIFT(step=16, contrast=2), ramp).reshape(9, 128)[4].any() == is_kept


@pytest.mark.parametrize("bins", [3, 8])
def test_the_colour_histogram_matches_numpy(bins):
    counts, _ = np.histogramdd(PHOTO.reshape(-1, 3), bins, [(0, 256)] * 3)
    assert_allclose(
        one(ColourHistogram(bins=bins), PHOTO), counts.ravel() / counts.sum(), atol=1e-7
    )


def test_the_hue_histogram_matches_colorsys():
    hue, saturation, _ = np.transpose(
        [colorsys.rgb_to_hsv(*pixel) for pixel in NOISE.reshape(-1, 3)]
    )
    expected = np.append(
        np.histogram(hue, 16, (0, 1), weights=saturation)[0], (1 - saturation).sum()
    )
    assert_allclose(one(ColourHistogram(space="hue"), NOISE), expected / len(hue), atol=1e-6)
    assert one(ColourHistogram(space="hue"), GREY)[-1] == 1


@pytest.mark.parametrize("log", [False, True])
def test_the_polar_transform_matches_scipy(log):
    parts, angles = np.arange(1, 6)[:, None] / 5, np.arange(12) * np.pi / 6
    radii = 49.5**parts if log else 49.5 * parts
    spots = [49.5 + radii * np.sin(angles), 69.5 + radii * np.cos(angles)]
    expected = map_coordinates(GREY * 1.0, spots, order=1, mode="nearest")
    assert_allclose(
        one(PolarTransform(radii=5, angles=12, log=log), GREY), expected.ravel(), atol=1e-3
    )


def test_polar_magnitudes_ignore_a_turn():
    invariant = PolarTransform(invariant=True, grey=False)
    assert_allclose(one(invariant, PHOTO), one(invariant, np.rot90(PHOTO)), atol=1e-3)


def test_polar_coordinates_make_rings_separable():
    rings = make_circles(400, noise=0.05, factor=0.5, random_state=0)
    assert LinearClassifier().fit(*rings).score(*rings) < 0.65
    assert make_pipeline(PolarCoordinates(), LinearClassifier()).fit(*rings).score(*rings) == 1


def test_whitening_is_zca():
    fitted = WhitenedPatches(patch=4, step=1).fit([PHOTO])
    [found] = fitted.describe([PHOTO])
    raw = np.array([PHOTO[y : y + 4, x : x + 4].ravel() for y, x in np.ndindex(97, 137)], float)
    raw = (raw - raw.mean(axis=1, keepdims=True)) / np.sqrt(raw.var(axis=1, keepdims=True) + 10)
    variances, axes = np.linalg.eigh(np.cov(raw.T, bias=True))
    expected = (raw - raw.mean(axis=0)) @ (axes / np.sqrt(variances + 0.1)) @ axes.T
    assert_allclose(found.values, expected, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_every_form_of_a_batch_gives_the_same_features(kind, tmp_path):
    images = np.stack([PHOTO[y : y + 24, 40:70] for y in range(0, 70, 2)])
    Image.fromarray(images[3]).save(tmp_path / "a.png")
    fitted = kind().fit(images)
    whole = fitted.transform(images)
    assert_array_equal(
        fitted.transform([tmp_path / "a.png", Image.fromarray(images[9])]), whole[[3, 9]]
    )
    assert np.corrcoef(fitted.transform(images / 255).ravel(), whole.ravel())[0, 1] > 0.97
    assert np.isfinite(fitted.transform(0 * images)).all()


def test_deep_images_keep_one_range_from_fit_on():
    deep = (NOISE[None, :4, :4] * [[[[1000]]], [[[250]]]]).astype(np.uint16)
    fitted = RawPixels().fit(deep)
    assert_array_equal(fitted.transform(deep[1:]), fitted.transform(deep)[1:])
    assert fitted.transform(deep[1:]).max() < 100


def test_features_are_joined_by_a_union_and_sizes_by_size():
    images, parts = [PHOTO, GREY[:50]], [HOG(size=32), LBP(), ColourHistogram(), RawPixels(size=4)]
    joined = make_union(*parts).fit_transform(images)
    assert joined.shape == (2, 324 + 59 + 64 + 48)
    assert_array_equal(joined[1, 324:383], one(LBP(), GREY[:50]))


@pytest.mark.parametrize(
    ("transformer", "images", "message"),
    [
        (HOG(), [GREY, GREY.T], "image 1 has another size than image 0"),
        (HOG(), [GREY[:15]], "140 x 15 pixels is smaller than one block"),
        (DenseSIFT(), [GREY, GREY[:15]], "image 1: .* smaller than one patch of 16 x 16"),
        (WhitenedPatches(), [GREY[:5]], "smaller than one patch"),
        (LBP(radius=3), [GREY[:6]], "smaller than"),
        (HOG(), [np.where(NOISE > 0.9, np.nan, NOISE)], "NaN"),
        (HOG(), GREY, "not a stack of images"),
        (HOG(), [], "no images"),
        (HOG(cell=0), [GREY], "cell must be"),
        (DenseSIFT(patch=10), [GREY], "multiple of 4"),
    ],
)
def test_bad_input_is_named(transformer, images, message):
    with pytest.raises(TellapartError, match=message):
        transformer.fit_transform(images)
