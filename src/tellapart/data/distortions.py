"""The distorted digits on which spatial transformers are tested (Jaderberg et al. 2015)."""

import math

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tellapart.core.arrays import Pixels
from tellapart.core.checks import check_choice
from tellapart.core.errors import TellapartError

# The canvas's side for 28 pixels, the most rotation in degrees, and the range of the scale.
_KINDS = {"R": (28, 90, (1, 1)), "RTS": (42, 45, (0.7, 1.2)), "TC": (60, 0, (1, 1))}
_FRAGMENTS, _FRAGMENT_SIDE = 6, 6


def distort(images: ArrayLike, kind: str, random_state: int = 0) -> Pixels:
    """Return a distorted copy of 8-bit (n, side, side) images that are light on black.

    Parameters
    ----------
    kind : {"R", "RTS", "TC"}
        R turns each by up to ±90°. RTS turns it by up to ±45°, scales it by 0.7 to 1.2, and puts it
        anywhere on a canvas of 42 pixels. TC puts it on one of 60, among six 6 × 6 fragments of
        other images. Those sizes are for a side of 28, and grow with it.

    Examples
    --------
    >>> distort(np.zeros((5, 28, 28), np.uint8), "RTS").shape
    (5, 42, 42)
    """
    check_choice("kind", kind, _KINDS)
    given, rng = np.asarray(images), np.random.default_rng(random_state)
    if given.dtype != np.uint8 or given.ndim != 3 or given.shape[1] != given.shape[2]:
        raise TellapartError(
            f"Expected square 8-bit grey images, not {given.dtype} of shape {given.shape}."
        )
    count, side = given.shape[:2]
    canvas, degrees, (least, most) = _KINDS[kind]
    canvas = round(canvas * side / 28)
    angles, sizes = (
        np.radians(rng.uniform(-degrees, degrees, count)),
        rng.uniform(least, most, size=(count,)),
    )
    corners = np.rint(rng.random((count, 2)) * (canvas - side * sizes[:, None]))
    result = np.empty((count, canvas, canvas), np.uint8)
    for row, (angle, size, (x, y)) in enumerate(
        zip(angles, sizes, corners + side * sizes[:, None] / 2, strict=True)
    ):
        cos, sin = math.cos(angle) / size, math.sin(angle) / size
        back = cos, -sin, side / 2 - cos * x + sin * y, sin, cos, side / 2 - sin * x - cos * y
        result[row] = Image.fromarray(given[row]).transform(
            (canvas, canvas), Image.Transform.AFFINE, back, Image.Resampling.BILINEAR
        )
    if kind == "TC":
        _clutter(result, given, rng)
    return result


def _clutter(canvases: Pixels, images: Pixels, rng: np.random.Generator) -> None:
    count, rows = len(images), np.arange(len(images))[:, None, None]
    span = np.arange(max(1, round(_FRAGMENT_SIDE * images.shape[1] / 28)))
    for _ in range(_FRAGMENTS):
        source, target = (
            (
                rng.integers(room, size=(count, 1, 1)) + span[:, None],
                rng.integers(room, size=(count, 1, 1)) + span,
            )
            for room in (array.shape[1] - len(span) + 1 for array in (images, canvases))
        )
        fragments = images[rng.integers(count, size=rows.shape), *source]
        canvases[rows, *target] = np.maximum(canvases[rows, *target], fragments)
