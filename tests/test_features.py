import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.feature import hog as skimage_hog
from sklearn.datasets import load_sample_image

from tellapart.core.graph_builder import GraphBuilder
from tellapart.features.designed import designed_graph
from tellapart.features.hog_graph import add_hog, hog_length
from tellapart.features.pooling import mean_pooling_matrix


def hog(image, cell=8):
    side = len(image)
    builder = GraphBuilder("planes", np.float32, [3, side, side])
    result = add_hog(builder, "planes", side=side, cell=cell)
    graph = builder.finish(hog=(result, np.float32, [hog_length(side, cell)]))
    return graph(np.moveaxis(image, 2, 0).astype(np.float32))[0]


def hog_by_loops(image, cell):
    side = len(image)
    cells = np.zeros((side // cell, side // cell, 9))
    for y, x in np.ndindex(side, side):
        dy = image[y + 1, x] - image[y - 1, x] if 0 < y < side - 1 else np.zeros(3)
        dx = image[y, x + 1] - image[y, x - 1] if 0 < x < side - 1 else np.zeros(3)
        channel = np.hypot(dy, dx).argmax()
        lower, part = divmod(np.degrees(np.arctan2(dy[channel], dx[channel])) % 180 / 20 - 0.5, 1)
        for index, share in ((lower, 1 - part), (lower + 1, part)):
            cells[y // cell, x // cell, int(index) % 9] += share * np.hypot(dy, dx)[channel]
    blocks = [cells[y : y + 2, x : x + 2].ravel() for y, x in np.ndindex(*[len(cells) - 1] * 2)]
    clipped = [np.minimum(block / np.linalg.norm(block), 0.2) for block in blocks]
    return np.concatenate([block / np.linalg.norm(block) for block in clipped])


def test_hog_equals_a_plain_loop():
    image = np.random.default_rng(0).random((16, 16, 3))
    assert_allclose(hog(image, 4), hog_by_loops(image, 4), atol=1e-4)


def test_hog_is_close_to_scikit_images_hard_binned_form():
    photo = load_sample_image("flower.jpg")[100:356:4, 200:456:4] / 255
    theirs = skimage_hog(photo, cells_per_block=(2, 2), channel_axis=2)
    assert np.corrcoef(hog(photo), theirs)[0, 1] > 0.93


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_flat_image_has_no_edges(level):
    edges, thumbnail = designed_graph(224, with_thumbnail=True)(
        np.full((224, 224, 3), level, np.uint8)
    )
    assert not edges.any()
    assert_allclose(thumbnail, level / 255, atol=1e-6)


def test_mean_pooling_on_a_grid_that_is_not_square():
    tokens = np.random.default_rng(0).random((8, 12, 5))
    pooled = mean_pooling_matrix((8, 12), 4) @ tokens.reshape(-1, 5)
    assert_allclose(
        pooled.reshape(4, 4, 5), tokens.reshape(4, 2, 4, 3, 5).mean(axis=(1, 3)), atol=1e-6
    )


@pytest.mark.parametrize("side", [2, 7, 16])
def test_each_token_falls_in_one_cell(side):
    matrix = mean_pooling_matrix((side, side), 4)
    assert ((matrix > 0).sum(axis=0) == 1).all()
    assert_allclose(matrix.sum(axis=1)[matrix.any(axis=1)], 1, atol=1e-6)
