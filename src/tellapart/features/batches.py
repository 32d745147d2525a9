"""Running a step over a batch of images, given in any of the ways that users hold them."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from tellapart.core.arrays import Array
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.threads import map_quick
from tellapart.data.conversion import Bands, read_bands
from tellapart.data.depth import Range, assumed_range, common_range, to_levels
from tellapart.data.images import Images
from tellapart.data.source import Content
from tellapart.data.survey import picture_range

Result = TypeVar("Result")


def deep_range(images: Images, bands: Bands | None = None) -> Range | None:
    """Return the one range in which the images that are not 8-bit are read, if there are any."""
    ranges: list[Range] = []
    for source, name in images.named():
        is_8_bit = getattr(source, "dtype", None) == np.uint8
        if not is_8_bit and (content := Content.of(source, name)).probe()[0]:
            ranges += filter(None, [picture_range(read_bands(content, bands))])
    return common_range(ranges)


def read(images: Images, row: int, value_range: Range | None) -> Array:
    """Return one image as a step takes it. Deeper data keeps its precision."""
    pixels = read_bands(images.content(row), None)
    if pixels.dtype == np.uint8:
        return pixels
    if not np.isfinite(pixels).all():
        raise ImageError(images.names[row], "it holds NaN or infinite values")
    return to_levels(pixels, value_range or assumed_range(pixels))


def each_image(
    function: Callable[[Array], Result], images: Images, value_range: Range | None
) -> Iterator[Result]:
    """Yield ``function`` of each image, in order. An error names the image."""

    def one(row: int) -> Result:
        image = read(images, row, value_range)
        try:
            return function(image)
        except TellapartError as error:
            raise TellapartError(f"{images.names[row]}: {error}") from None

    return map_quick(one, range(len(images)))
