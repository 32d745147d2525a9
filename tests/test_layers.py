"""Layers, the spatial transformer and augmentation, against NumPy, SciPy and PyTorch's own."""

import math

import numpy as np
import pytest
import torch
from conftest import DIGITS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal
from torch import nn
from torch.nn import functional

from tellapart import TellapartError, distort
from tellapart.nets import Augmentation, FractionalMaxPool, Pad, ResidualBlock, SpatialTransformer
from tellapart.nets.bodies import Stack
from tellapart.nets.optimizers import orthogonalised
from tellapart.nets.warping import warp


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("kernel", [3, 4])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize(
    ("padding", "numpys"),
    [
        ("none", None),
        ("zeros", {}),
        (0.5, {"constant_values": 0.5}),
        ("replicate", {"mode": "edge"}),
        ("reflect", {"mode": "reflect"}),
        ("circular", {"mode": "wrap"}),
    ],
)
def test_a_convolution_is_scipys_correlation(kernel, stride, padding, numpys):
    stack, maps = Stack((2, 7, 9)), torch.rand(1, 2, 7, 9)
    stack.convolve(1, kernel, stride, padding)
    padded, edges = maps[0].numpy(), ((kernel - 1) // 2, kernel // 2)
    if numpys is not None:
        padded = np.pad(padded, [(0, 0), edges, edges], **numpys)
    weights = stack.layers[-1].weight[0].detach().numpy()
    expected = signal.correlate(padded, weights, "valid")[:, ::stride, ::stride]
    assert stack.shape == expected.shape
    assert_allclose(nn.Sequential(*stack.layers)(maps)[0].detach(), expected, atol=1e-5)


def test_mean_padding_is_each_maps_own():
    maps = torch.rand(2, 3, 4, 5)
    for padded, one in zip(Pad(5, "mean")(maps).flatten(0, 1), maps.flatten(0, 1), strict=True):
        assert_allclose(padded, np.pad(one, 2, constant_values=one.mean().item()), atol=1e-6)


@pytest.mark.parametrize("ratio", [1, 1.2, math.sqrt(2), 2])
@pytest.mark.parametrize("side", [1, 2, 7, 25])
def test_fractional_regions_tile_the_input(ratio, side):
    layer = FractionalMaxPool(ratio)
    for _ in range(10):
        # Each channel has one lit place, which must reach exactly one region.
        pooled = layer(torch.eye(side).view(1, side, 1, side))[0, :, 0]
        assert_array_equal(pooled.sum(dim=1), 1)
        assert set(pooled.sum(dim=0).tolist()) <= {1, 2}
        assert abs(pooled.shape[1] - side / ratio) <= 0.5


def test_fractional_pooling_is_random_only_in_training():
    layer, maps = FractionalMaxPool(), torch.rand(1, 1, 20, 20)
    assert len({layer(maps).sum().item() for _ in range(8)}) > 1
    assert len({layer.eval()(maps).sum().item() for _ in range(8)}) == 1


def test_stochastic_depth_keeps_the_mean_of_the_branch():
    block, maps = ResidualBlock(2, 2, survival=0.25), 20 + torch.rand(2, 2, 4, 4)
    block.branch = nn.Identity()
    seen = [block(maps)[0, 0, 0, 0].item() / maps[0, 0, 0, 0].item() for _ in range(2000)]
    assert set(np.round(seen, 3)) == {1, 5}
    assert np.mean(seen) == pytest.approx(2, abs=0.12)
    assert_allclose(block.eval()(maps), 2 * maps)


def test_a_block_without_a_branch_is_its_shortcut():
    block, maps = ResidualBlock(2, 3, stride=2).eval(), torch.rand(1, 2, 5, 5)
    nn.init.zeros_(block.branch[-1].weight)
    expected = np.pad(maps[:, :, ::2, ::2], [(0, 0), (0, 1), (0, 0), (0, 0)])
    assert_array_equal(block(maps).detach(), expected)


def test_warping_is_torchs_and_scipys():
    maps, theta = torch.rand(3, 2, 6, 9), torch.eye(2, 3) + 0.3 * torch.randn(3, 2, 3)
    grid = functional.affine_grid(theta, [3, 2, 5, 7], align_corners=False)
    ours = warp(maps, theta, (5, 7))
    assert_allclose(ours, functional.grid_sample(maps, grid, align_corners=False), atol=1e-5)
    places = [((grid[0, :, :, 1] + 1) * 6 - 1) / 2, ((grid[0, :, :, 0] + 1) * 9 - 1) / 2]
    expected = ndimage.map_coordinates(maps[0, 0], places, order=1, mode="grid-constant")
    assert_allclose(ours[0, 0], expected, atol=1e-5)


def test_the_gradient_of_theta():
    maps, theta = torch.rand(1, 1, 5, 5).double(), torch.eye(2, 3) + 0.1 * torch.randn(1, 2, 3)
    assert torch.autograd.gradcheck(
        lambda t: warp(maps, t, (4, 4)), theta.double().requires_grad_()
    )


def test_a_quarter_turn_and_a_shift_are_exact():
    layer, maps = SpatialTransformer((2, 8, 8)), torch.rand(3, 2, 8, 8)
    layer.regressor.bias.data = torch.tensor([-1.0, -1, 0, 1, -1, 0])
    assert_allclose(layer(maps).detach(), np.rot90(maps, axes=(2, 3)), atol=1e-5)
    layer.regressor.bias.data = torch.tensor([0, 0, 0.5, 0, 0, 0])
    expected = np.pad(maps[..., 2:], [(0, 0)] * 3 + [(0, 2)])
    assert_allclose(layer(maps).detach(), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "free"), [("affine", 6), ("attention", 4), ("zoom", 3), ("shift", 2)]
)
def test_each_kind_has_its_degrees_of_freedom(kind, free):
    layer = SpatialTransformer((1, 12, 12), kind, localiser=nn.Flatten())
    nn.init.normal_(layer.regressor.weight)
    theta = layer.theta(torch.randn(30, 1, 12, 12))[:, 0].detach()
    assert np.linalg.matrix_rank((theta - torch.eye(2, 3)).flatten(1), 1e-3) == free
    assert (theta[:, 0, 1].any() or theta[:, 1, 0].any()) == (kind == "affine")


def test_windows_side_by_side_are_crops_and_shrinking_averages():
    maps = torch.rand(2, 1, 8, 8)
    seen = SpatialTransformer((1, 8, 8), size=(4, 4), windows=2, zoom=0.5)(maps).detach()
    assert_allclose(seen, torch.cat([maps[..., 2:6, 4:], maps[..., 2:6, :4]], 1), atol=1e-5)
    small = SpatialTransformer((1, 8, 8), size=(2, 2))(maps).detach()
    assert_allclose(small, maps.view(2, 1, 2, 4, 2, 4).mean(dim=(3, 5)), atol=1e-5)


def centres(images):
    return np.array([ndimage.center_of_mass(image) for image in np.asarray(images)[:, 0]])


def dots(y, x, shape=(41, 61)):
    images = torch.zeros(300, 1, *shape)
    images[:, :, y - 1 : y + 2, x - 1 : x + 2] = 1
    return images


def test_a_shift_moves_by_whole_pixels_within_its_bound():
    moved = Augmentation(shift=0.05)(dots(20, 30))
    assert_allclose(moved, moved.round(), atol=1e-4)
    steps = np.rint(centres(moved) - [20, 30])
    assert [set(axis) for axis in steps.T] == [set(range(-2, 3)), set(range(-3, 4))]


def test_rotation_keeps_distances_in_a_wide_image():
    y, x = (centres(Augmentation(rotation=40)(dots(20, 45))) - [20, 30]).T
    assert_allclose(np.hypot(y, x), 15, atol=0.1)
    assert 38 < np.degrees(np.abs(np.arctan2(y, x))).max() < 40.5


def test_scale_and_crop_magnify_within_their_bounds():
    reach = (centres(Augmentation(scale=0.2)(dots(20, 45)))[:, 1] - 30) / 15
    assert_allclose([reach.min(), reach.max()], [0.8, 1.2], atol=0.02)
    ramps = torch.linspace(0, 1, 100).expand(300, 1, 4, 100)
    cropped = Augmentation(crop=0.4)(ramps)[:, 0, 0]
    assert_allclose(np.quantile(cropped[:, -1] - cropped[:, 0], [0, 1]), [0.6, 1], atol=0.02)
    assert (cropped.diff()[:, 1:-1] > 0).all()  # Nothing outside the image is shown.


def test_mirroring_and_erasing_touch_half_of_the_images():
    images = torch.rand(400, 3, 10, 10)
    mirrored = Augmentation(mirror=True)(images)
    same, flipped = (
        (mirrored - other).abs().amax(dim=(1, 2, 3)) < 1e-4 for other in (images, images.flip(3))
    )
    assert (same ^ flipped).all()
    hidden = (Augmentation(erase=0.3)(images) != images).sum(dim=(1, 2, 3))
    assert set(hidden.tolist()) == {0, 27}
    assert_allclose([flipped.float().mean(), (hidden > 0).float().mean()], 0.5, atol=0.08)


def test_colour_scales_brightness_and_repeats():
    images = 1 + torch.rand(500, 1, 6, 6)
    torch.manual_seed(1)
    changed = Augmentation(colour=1)(images)
    factors = changed.mean(dim=(1, 2, 3)) / images.mean(dim=(1, 2, 3))
    assert_allclose([factors.min(), factors.max()], [0.5, 2], rtol=0.03)
    torch.manual_seed(1)
    assert_array_equal(Augmentation(colour=1)(images), changed)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_comes_near_the_polar_factor(shape):
    matrix = torch.randn(shape)
    left, _, right = np.linalg.svd(matrix.numpy(), full_matrices=False)
    values = left.T @ orthogonalised(matrix).numpy() @ right.T
    assert_allclose(values, np.eye(8), atol=0.35)
    assert_allclose(values, np.diag(np.diag(values)), atol=1e-4)


def test_distortions_keep_to_their_ranges():
    bars = np.zeros((300, 28, 28), np.uint8)
    bars[:, 13:15, 4:24] = 255
    for kind, degrees, scales in (("R", 90, (1, 1)), ("RTS", 45, (0.7, 1.2))):
        images = distort(bars, kind)
        axes = [np.linalg.eigh(np.cov(np.nonzero(image > 100)))[1][:, 1] for image in images]
        angles = np.degrees([np.arctan2(abs(y), abs(x)) for y, x in axes])
        assert angles.max() == pytest.approx(degrees, abs=3)
        sizes = np.sqrt(images.sum(axis=(1, 2)) / bars[0].sum())
        assert_allclose([sizes.min(), sizes.max()], scales, atol=0.12)
    cluttered = distort(np.full((50, 28, 28), 255, np.uint8), "TC", 3)
    lit = (cluttered == 255).sum(axis=(1, 2))
    assert cluttered.shape == (50, 60, 60)
    assert 28**2 < lit.min() <= lit.max() <= 28**2 + 6 * 36
    with pytest.raises(TellapartError, match="8-bit"):
        distort(DIGITS.images, "R")
