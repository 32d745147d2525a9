"""Colour histograms, over cells of the RGB cube or over hue."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_choice, check_count
from tellapart.features.step import Step
from tellapart.numerics.compiled import kernel


@dataclass(eq=False, repr=False, kw_only=True)
class ColourStep(Step):
    space: str = "rgb"
    bins: int | None = None

    follows_shape: ClassVar[bool] = False

    def check(self) -> None:
        super().check()
        check_choice("space", self.space, ("rgb", "hue"))
        if self.bins is not None:
            check_count("bins", self.bins, 1, 32 if self.space == "rgb" else 360)

    def _vector(self, image: Array) -> Array:
        pixels = image.reshape(-1, image.shape[2])
        if self.space == "rgb":
            counts = _count_cells(pixels, self.bins or 4)
        else:
            counts = _count_hues(pixels, self.bins or 16)
        return (counts / len(pixels)).astype(np.float32)


@kernel
def _count_cells(pixels: Array, bins: int) -> Floats:
    counts, cell_of = np.zeros(bins**3, np.int64), np.arange(256) * bins // 256
    green, blue = pixels.shape[1] // 2, pixels.shape[1] - 1  # A grey pixel is all three.
    for row in range(len(pixels)):
        cell = 0
        for channel in (0, green, blue):
            cell = cell * bins + cell_of[np.uint8(min(max(pixels[row, channel], 0), 255))]
        counts[cell] += 1
    return counts.astype(np.float64)


@kernel
def _count_hues(pixels: Array, bins: int) -> Floats:
    """A pixel counts for its hue by its saturation, and for a last, grey bin by the rest."""
    counts = np.zeros(bins + 1)
    green, blue = pixels.shape[1] // 2, pixels.shape[1] - 1
    for row in range(len(pixels)):
        r, g, b = (
            np.float64(pixels[row, 0]),
            np.float64(pixels[row, green]),
            np.float64(pixels[row, blue]),
        )
        high = max(r, g, b)
        span = high - max(min(r, g, b), 0)
        if span > 0:
            sixths = g - b if high == r else 2 * span + b - r if high == g else 4 * span + r - g
            counts[int(np.floor(sixths * bins / (6 * span))) % bins] += span / high
    counts[bins] = max(len(pixels) - counts.sum(), 0)
    return counts
