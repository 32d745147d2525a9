"""Changed copies of an image that should keep its label. None is mirrored."""

import math

import numpy as np
from PIL import Image

from tellapart.core.arrays import Pixels

_SHIFT, _DEGREES, _ZOOM, _LIGHT = 0.04, 8, 0.1, 1.5


def jittered(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    """Move, turn and zoom a square RGB image a little, and change its light and colour."""
    side, (across, down, turn, zoom) = len(pixels), rng.uniform(-1, 1, 4)
    angle, scale = math.radians(_DEGREES * turn), 1 + _ZOOM * zoom
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    margin, middle = side // 4, side / 2
    x = margin + middle + _SHIFT * side * across - middle * (cos - sin)
    y = margin + middle + _SHIFT * side * down - middle * (sin + cos)
    padded = Image.fromarray(np.pad(pixels, ((margin,) * 2, (margin,) * 2, (0, 0)), "edge"))
    moved = padded.transform(
        (side, side), Image.Transform.AFFINE, (cos, -sin, x, sin, cos, y), Image.Resampling.BILINEAR
    )
    values, (brightness, contrast, saturation) = (
        np.asarray(moved, np.float32),
        _LIGHT ** rng.uniform(-1, 1, 3),
    )
    grey = values.mean(axis=2, keepdims=True)
    values = grey + saturation * (values - grey)
    values = brightness * (grey.mean() + contrast * (values - grey.mean()))
    return np.rint(values).clip(0, 255).astype(np.uint8)
