"""Reading images once, into one array that a network trains from."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from shutil import disk_usage
from typing import TypeVar

import numpy as np

from tellapart.core.arrays import Array, Pixels
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.settings import cache_folder
from tellapart.core.threads import map_quick
from tellapart.data.bands import BandGrid, band_ranges
from tellapart.data.conversion import ANY_BANDS, MIN_SIZE, Conversion, read_bands
from tellapart.data.images import Images
from tellapart.data.source import Content
from tellapart.nets.feed import memory_of
from tellapart.numerics.axes import spread_sample

Result = TypeVar("Result")

_IMAGES_TO_LOOK_AT = 50


def each(function: Callable[[Content], Result], images: Images) -> Iterator[Result | ImageError]:
    def one(row: int) -> Result | ImageError:
        try:
            return function(images.content(row))
        except ImageError as error:
            return error.detached()

    return map_quick(one, range(len(images)))


def conversion_for(
    images: Images, base: Conversion, bands: tuple[int, ...] | None, size: int | None, most: int
) -> Conversion:
    """Return ``base`` at ``size`` or at the images' own, up to ``most``; or else a `BandGrid`.

    ``bands`` is `ANY_BANDS` where a grid of any number will do.
    """
    some = images.take(spread_sample(np.arange(len(images)), _IMAGES_TO_LOOK_AT))
    if bands == ANY_BANDS and all(_is_four_planes(source) for source, _ in some.named()):
        bands = (1, 2, 3, 4)
    found = each(lambda content: read_bands(content, bands, least_side=most).shape, some)
    shapes = [shape for shape in found if not isinstance(shape, ImageError)] or [(most, most, 3)]
    [(count, _)] = Counter(shape[2] for shape in shapes).most_common(1)
    height, width = (int(np.median([shape[axis] for shape in shapes])) for axis in (0, 1))
    if count in (1, 3):
        return replace(base, size=size or min(max(height, width, MIN_SIZE), most))
    measured = each(lambda content: band_ranges(content, bands or ANY_BANDS, count), images)
    low, high = np.full(count, np.inf), np.full(count, -np.inf)
    for ends in measured:
        if not isinstance(ends, ImageError):
            low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
    ranges = np.nan_to_num(np.column_stack([low, high]), posinf=0, neginf=0).tolist()
    return BandGrid(
        size or min(height, most),
        bands=bands,
        width=size or min(width, most),
        ranges=tuple(map(tuple, ranges)),
    )


def _is_four_planes(source: object) -> bool:
    """Four channels of noughts and ones are a board, which would not survive as RGBA."""
    return (
        isinstance(source, np.ndarray)
        and source.shape[2:] == (4,)
        and bool(np.isin(source, (0, 1)).all())
    )


def room_for(count: int, conversion: Conversion) -> Pixels:
    """Return an empty array: in memory, or in a file that goes away with it."""
    shape = count, *conversion.shape
    if (size := int(np.prod(shape))) < memory_of("cpu") / 4:
        return np.empty(shape, np.uint8)
    # The system's folder for temporary files is often held in memory.
    (folder := cache_folder()).mkdir(parents=True, exist_ok=True)
    if size > disk_usage(folder).free:
        raise TellapartError(
            f"The images need {size / 1e9:,.1f} GB in {folder} while the network trains. Free "
            "some, set TELLAPART_CACHE, or choose a smaller size."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, np.uint8, "w+", shape=shape)


def read_all(images: Images, conversion: Conversion) -> Array:
    pixels = room_for(len(images), conversion)
    for row, image in enumerate(each(conversion, images)):
        if isinstance(image, ImageError):
            raise image
        pixels[row] = image
    return pixels
