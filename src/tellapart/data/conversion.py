"""The step that turns any image into 8-bit RGB of the size that a model reads."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array, Pixels
from tellapart.core.errors import ImageError, TellapartError
from tellapart.data.depth import Range, assumed_range, own_range, to_8_bit
from tellapart.data.resizing import add_resize, resize
from tellapart.data.source import Content

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

Bands = tuple[int, ...]
ANY_BANDS: Bands = ()
"""All that an image has, however many."""

MIN_SIZE, MAX_SIZE = 4, 1024
VERSION = 2
"""Part of every feature's cache key: raise it when a change here alters any pixel."""


@dataclass(frozen=True)
class Conversion:
    """Squash the whole frame to a square, with no crop. Training and prediction share this step.

    Parameters
    ----------
    size : int
        Side of the result, in pixels.
    value_range : (float, float), optional
        The values that become black and white in images deeper than 8 bits.
    bands : tuple of int, optional
        One band to show as grey, or three to show as red, green and blue, counted from 1.
    windowed : bool, default=True
        Whether a DICOM file is seen through its window. Models of formats 1 to 3 learned without.
    """

    size: int
    value_range: Range | None = None
    bands: Bands | None = None
    windowed: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.size, int) or not MIN_SIZE <= self.size <= MAX_SIZE:
            raise TellapartError(
                f"The size must be a whole number from {MIN_SIZE} to {MAX_SIZE}, not {self.size!r}."
            )
        check_bands(self.bands)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 3

    def __call__(self, content: Content) -> Pixels:
        """Return size × size × 3 pixels."""
        # The JPEG decoder shrinks crudely, so the last factor of 1.5 is left to the resize.
        picture = self.picture(content, least_side=self.size * 3 // 2)
        return np.asarray(resize(picture, self.size).convert("RGB"))

    def add_to(self, builder: "GraphBuilder", image: str) -> str:
        """Add the resize, for an image that is 8-bit RGB already, and return its result."""
        if self.bands:
            if max(self.bands) > 3:
                raise TellapartError(
                    f"A model that reads band {max(self.bands)} has no ONNX form, which takes RGB."
                )
            image = builder.op("Gather", image, np.resize(self.bands, 3) - 1, axis=2)
        return add_resize(builder, image, self.size)

    def picture(self, content: Content, *, least_side: int) -> Image.Image:
        """Return the image in 8 bits and its own proportions."""
        pixels = read_bands(content, self.bands, least_side=least_side, windowed=self.windowed)
        if pixels.dtype != np.uint8:
            pixels = to_8_bit(pixels, self.value_range or assumed_range(pixels))
        return as_picture(pixels)


def check_bands(bands: Bands | None, *, any_count: bool = False) -> None:
    if bands is not None and not (
        (any_count or len(bands) in (1, 3))
        and all(isinstance(band, int) and band > 0 for band in bands)
    ):
        wanted = "bands" if any_count else "one band or three"
        raise TellapartError(f"Give {wanted}, counted from 1, not {bands!r}.")


def read_bands(
    content: Content, bands: Bands | None, *, least_side: int = 0, windowed: bool = True
) -> Array:
    """Decode an image in its own depth: without ``bands``, to one channel or three."""
    pixels = content.decode(least_side=least_side, as_bands=bool(bands), windowed=windowed)
    count = pixels.shape[2]
    if not bands:
        if bands is None and count not in (1, 3):
            raise ImageError(
                content.name,
                f"it has {count} bands; train with --bands to choose one or three of them, "
                "such as --bands 1 or --bands 3,2,1, or with --method cnn, which reads all",
            )
        return pixels
    if max(bands) > count:
        raise ImageError(content.name, f"band {max(bands)} is asked for, and it has only {count}")
    return pixels[:, :, [band - 1 for band in bands]]


def as_picture(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)


def read_image(path: str | os.PathLike[str], *, bands: Bands | None = None) -> Image.Image:
    """Return the 8-bit RGB picture that a viewer shows for a file.

    That is the first frame, upright, in sRGB and on white. Deeper data is stretched to its own
    darkest and brightest values.

    Raises
    ------
    TellapartError
        If the file cannot be read; the message names the file and the cause.
    """
    check_bands(bands)
    pixels = read_bands(Content.of(path, os.fspath(path)), bands)
    if pixels.dtype != np.uint8:
        pixels = to_8_bit(pixels, own_range(pixels))
    return as_picture(pixels).convert("RGB")
