"""Resampling an image on a grid of radius and angle about its middle.

Turning the image becomes a circular shift along the angle and, with logarithmic radii, scaling it
becomes a shift along the radius. Angles go from the right towards the bottom. Samples are bilinear.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_count, check_flag
from tellapart.features.step import Step, check_holds, coloured, grey


@dataclass(eq=False, repr=False, kw_only=True)
class PolarStep(Step):
    radii: int = 16
    angles: int = 32
    log: bool = False
    invariant: bool = False
    grey: bool = True

    follows_shape: ClassVar[bool] = False

    def check(self) -> None:
        super().check()
        check_count("radii", self.radii, 1, 4096)
        check_count("angles", self.angles, 1, 4096)
        for name in ("log", "invariant", "grey"):
            check_flag(name, getattr(self, name))

    def _vector(self, image: Array) -> Array:
        check_holds(image, 3, "the smallest circle")
        image = grey(image) if self.grey else coloured(image)
        pixels, weights = _samples(*image.shape[:2], self.radii, self.angles, self.log)
        rings = (image.reshape(-1, image.shape[2])[pixels] * weights[..., None]).sum(axis=0)
        if self.invariant:
            rings = np.abs(np.fft.rfft(rings, axis=1, norm="forward"))
        return rings.astype(np.float32).reshape(-1)


@lru_cache(16)
def _samples(height: int, width: int, radii: int, angles: int, log: bool) -> tuple[Ints, Floats]:
    """Return the four pixels around each sample and their weights, both (4, radii, angles)."""
    largest, parts = (min(height, width) - 1) / 2, np.arange(1, radii + 1) / radii
    spots = (largest**parts if log else largest * parts)[:, None] * np.exp(
        2j * np.pi * np.arange(angles) / angles
    )
    y, x = spots.imag + (height - 1) / 2, spots.real + (width - 1) / 2
    top, left = np.floor(y).clip(0, height - 2), np.floor(x).clip(0, width - 2)
    corners = [(top + down, left + across) for down in (0, 1) for across in (0, 1)]
    pixels = np.array([row * width + column for row, column in corners], np.intp)
    weights = [(1 - np.abs(y - row)) * (1 - np.abs(x - column)) for row, column in corners]
    return pixels, np.array(weights, np.float32).clip(min=0)
