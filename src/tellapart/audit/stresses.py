"""Making an image harder in one way at a time. Severity 0 changes nothing, and 1 is harsh."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tellapart.core.arrays import Array, Floats, Pixels
from tellapart.core.checks import check_choice, check_number
from tellapart.core.errors import TellapartError

Rng = np.random.Generator
_FRAGMENTS = 8


def stress(
    image: ArrayLike,
    kind: str,
    severity: float,
    random_state: int = 0,
    others: Sequence[Pixels] = (),
) -> Pixels:
    """Return a changed copy of an 8-bit image, height × width with or without channels.

    One ``random_state`` gives the same change at every severity, only stronger.

    Parameters
    ----------
    kind : str
        At severity 1, ``viewpoint`` turns by up to 30°, scales by up to a third, and moves each
        corner by a tenth of the side or so; ``illumination`` changes gain and gamma by up to 2.5
        times, with an offset and a tint; ``deformation`` moves pixels smoothly by about 6% of the
        side; ``occlusion`` hides half the area behind a grey box; and ``clutter`` pastes in eight
        fragments, with up to half the area in all.
    others : sequence of images
        Of the same shape, for ``clutter`` to take its fragments from. By default the image itself.
    """
    check_choice("kind", kind, KINDS)
    check_number("severity", severity, 0, 1)
    given = np.asarray(image)
    if given.dtype != np.uint8 or given.ndim not in (2, 3):
        raise TellapartError(f"Expected one 8-bit image, not {given.dtype} of shape {given.shape}.")
    if not severity:
        return given.copy()
    planes, rng = np.atleast_3d(given).copy(), np.random.default_rng(random_state)
    changed = (
        _clutter(planes, severity, rng, others if len(others) else [given])
        if kind == "clutter"
        else _CHANGES[kind](planes, severity, rng)
    )
    return np.rint(changed).clip(0, 255).astype(np.uint8).reshape(given.shape)


def _viewpoint(image: Pixels, severity: float, rng: Rng) -> Array:
    y, x = _grid(image)
    turn, zoom, *rest = severity * rng.choice([-1, 1], 6) * rng.uniform(0.5, 1, 6)
    tilt_x, tilt_y, shift_x, shift_y = np.multiply(rest, (0.4, 0.4, 0.08, 0.08))
    point = (x + 1j * y) * np.exp(1j * np.radians(30) * turn + 0.29 * zoom)
    point = point / (1 + tilt_x * x + tilt_y * y) + complex(shift_x, shift_y)
    return _sampled(image, point.imag, point.real)


def _illumination(image: Pixels, severity: float, rng: Rng) -> Array:
    gain, gamma, offset = severity * rng.choice([-1, 1], 3) * rng.uniform(0.5, 1, 3)
    tint = 1 + 0.25 * severity * rng.uniform(-1, 1, image.shape[2])
    return 255 * (2.5**gain * tint * (image / 255) ** (2.5**gamma) + 0.1 * offset)


def _deformation(image: Pixels, severity: float, rng: Rng) -> Array:
    (y, x), size = _grid(image), image.shape[1::-1]
    knots = 0.06 * severity * rng.standard_normal((2, 5, 5), np.float32)
    down, across = (
        np.asarray(Image.fromarray(k).resize(size, Image.Resampling.BICUBIC)) for k in knots
    )
    return _sampled(image, y + down, x + across)


def _occlusion(image: Pixels, severity: float, rng: Rng) -> Array:
    image[_box(image, severity / 2, rng)] = 128
    return image


def _clutter(image: Pixels, severity: float, rng: Rng, others: Sequence[Pixels]) -> Array:
    area = severity / (2 * _FRAGMENTS)
    for _ in range(_FRAGMENTS):
        other = np.atleast_3d(others[int(rng.integers(len(others)))])
        if other.shape != image.shape:
            raise TellapartError(f"Clutter needs other images of the shape {image.shape}.")
        image[_box(image, area, rng)] = other[_box(image, area, rng)]
    return image


def _box(image: Pixels, area: float, rng: Rng) -> tuple[slice, ...]:
    lengths = np.rint(np.sqrt(area) * np.array(image.shape[:2])).astype(np.intp)
    starts = np.rint(rng.random(2) * (image.shape[:2] - lengths)).astype(np.intp)
    return tuple(map(slice, starts, starts + lengths))


def _grid(image: Pixels) -> tuple[Floats, ...]:
    """Return each pixel's place from the middle, in units of the longer side."""
    lines = [(np.arange(n) - (n - 1) / 2) / max(image.shape[:2]) for n in image.shape[:2]]
    return np.meshgrid(*lines, indexing="ij")


def _sampled(image: Pixels, y: Floats, x: Floats) -> Array:
    from scipy.ndimage import map_coordinates

    side, (height, width) = max(image.shape[:2]), image.shape[:2]
    places = y * side + (height - 1) / 2, x * side + (width - 1) / 2
    planes = np.moveaxis(image, 2, 0)
    return np.dstack([map_coordinates(p, places, np.float32, 1, "nearest") for p in planes])


_CHANGES: dict[str, Callable[[Pixels, float, Rng], Array]] = {
    "viewpoint": _viewpoint,
    "illumination": _illumination,
    "deformation": _deformation,
    "occlusion": _occlusion,
}
KINDS = (*_CHANGES, "clutter")
