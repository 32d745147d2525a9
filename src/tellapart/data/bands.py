"""The conversion for grids of any number of bands, such as boards and multispectral tiles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array, Pixels
from tellapart.core.checks import check_count
from tellapart.core.errors import ImageError, TellapartError
from tellapart.data.conversion import (
    ANY_BANDS,
    MAX_SIZE,
    Bands,
    Conversion,
    check_bands,
    read_bands,
)
from tellapart.data.depth import Range, measured, own_range, to_8_bit
from tellapart.data.source import Content

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder


@dataclass(frozen=True, kw_only=True)
class BandGrid(Conversion):
    """Keep every band, at ``size`` rows and ``width`` columns.

    Bands need not share a unit, so each maps its own entry of ``ranges`` onto 0 to 255.
    """

    width: int
    ranges: tuple[Range, ...]

    def __post_init__(self) -> None:
        check_count("The height", self.size, 1, MAX_SIZE)
        check_count("The width", self.width, 1, MAX_SIZE)
        check_bands(self.bands, any_count=True)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.width, len(self.ranges)

    def __call__(self, content: Content) -> Pixels:
        levels = self._levels(content)
        if levels.shape == self.shape:
            return levels
        planes = [
            Image.fromarray(plane).resize((self.width, self.size), Image.Resampling.BICUBIC)
            for plane in np.moveaxis(levels, 2, 0)
        ]
        return np.dstack([np.asarray(plane) for plane in planes])

    def picture(self, content: Content, *, least_side: int) -> Image.Image:
        """Return the mean of the bands, stretched."""
        mean = self._levels(content).mean(axis=2, keepdims=True)
        return Image.fromarray(to_8_bit(mean, own_range(mean))[:, :, 0])

    def add_to(self, builder: "GraphBuilder", image: str) -> str:
        raise TellapartError(
            f"A model of {len(self.ranges)} bands has no ONNX form, which reads RGB."
        )

    def _levels(self, content: Content) -> Pixels:
        low, high = np.array(self.ranges, np.float32).T
        values = _read(content, self.bands or ANY_BANDS, len(self.ranges), self.windowed) - low
        values *= 255 / np.where(high > low, high - low, np.inf)
        return np.rint(np.fmax(values, 0).clip(max=255)).astype(np.uint8)


def band_ranges(content: Content, bands: Bands, count: int) -> tuple[Array, Array]:
    """Return each band's least and greatest value; NaN where it has none."""
    values = _read(content, bands, count).reshape(-1, count)
    return np.fmin.reduce(values), np.fmax.reduce(values)


def _read(content: Content, bands: Bands, count: int, windowed: bool = True) -> Array:
    pixels = read_bands(content, bands, windowed=windowed)
    if pixels.shape[2] != count:
        raise ImageError(
            content.name, f"the model reads {count} bands, and it has {pixels.shape[2]}"
        )
    return measured(pixels)
