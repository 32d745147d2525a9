"""Weights and dictionary atoms as pictures."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.errors import TellapartError

_LEAST_TILE = 24


def as_pictures(rows: Floats, shape: Sequence[int]) -> Pixels:
    """Return each row as an 8-bit picture of that shape, with zero as mid-grey.

    A few outlying values would leave the rest grey, so each row's largest 0.5% are clipped.
    """
    if math.prod(shape) != rows.shape[1]:
        raise TellapartError(f"{rows.shape[1]} features do not make a picture of shape {shape}.")
    reach = np.quantile(np.abs(rows), 0.995, axis=1, keepdims=True)
    reach = np.where(reach > 0, reach, np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-300))
    return np.rint(127.5 + 127.5 * (rows / reach).clip(-1, 1)).astype(np.uint8).reshape(-1, *shape)


def sheet(tiles: Pixels, columns: int | None = None) -> Image.Image:
    """Lay pictures out row by row, by default in a square. Small ones are enlarged."""
    zoom, columns = (
        -(-_LEAST_TILE // max(tiles.shape[1:3])),
        columns or math.isqrt(len(tiles) - 1) + 1,
    )
    height, width = (zoom * side + 2 for side in tiles.shape[1:3])
    page = Image.new("RGB", (columns * width + 2, -(-len(tiles) // columns) * height + 2), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        large = Image.fromarray(tile.repeat(zoom, axis=0).repeat(zoom, axis=1))
        page.paste(large, (column * width + 2, row * height + 2))
    return page
