"""Formats that Pillow reads wrongly or not at all: deep colour, bands, HEIF and JPEG XL."""

import io
import math
from typing import Any

import numpy as np

from tellapart.core.arrays import Array
from tellapart.data.formats import UnreadableError, check_size, needs_extra


def _upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation, 1 to 8, to an array."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def is_deep_colour_png(data: bytes) -> bool:
    """Say whether this is a 16-bit PNG of several channels, whose low bytes Pillow would drop."""
    return data[:4] == b"\x89PNG" and data[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")


def read_png(data: bytes, orientation: int) -> Array:
    from imagecodecs import png_decode

    return _upright(png_decode(data), orientation)


def _open_tiff(data: bytes) -> tuple[Any, Any]:
    from tifffile import TiffFile

    tiff = TiffFile(io.BytesIO(data))
    page = tiff.pages.first
    check_size(page.imagewidth, page.imagelength, page.samplesperpixel * page.imagedepth)
    return tiff, page


def probe_tiff(data: bytes) -> tuple[bool, bool]:
    """Say whether the TIFF exceeds 8 bits, and whether it has further full-size pages."""
    tiff, page = _open_tiff(data)
    has_pages = tiff.pages.is_multipage and not tiff.pages[1].is_reduced
    return page.bitspersample > 8 or page.sampleformat != 1, has_pages


def read_unusual_tiff(data: bytes, *, as_bands: bool) -> tuple[Array, bool] | None:
    """Return a deep or many-band TIFF and whether its last channel is opacity; None for others."""
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    tiff, page = _open_tiff(data)
    if as_bands and len(tiff.series[0].shape) == 3:
        series = tiff.series[0]
        axis = int(np.argmin(series.shape))
        height, width = (side for index, side in enumerate(series.shape) if index != axis)
        check_size(width, height, series.shape[axis])
        pixels, has_alpha = np.moveaxis(series.asarray(maxworkers=1), axis, 2), False
    else:
        is_grey = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        extra = page.samplesperpixel - (1 if is_grey else 3)
        has_alpha = extra == 1 and any(
            kind != EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples
        )
        is_8_bit = page.bitspersample <= 8 and page.sampleformat == 1
        if not (is_grey or page.photometric == PHOTOMETRIC.RGB):
            return None
        if is_8_bit and (extra <= 0 or has_alpha):
            return None
        pixels = np.atleast_3d(page.asarray(maxworkers=1))
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, 2)
        if page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
            pixels = (2**page.bitspersample - 1) - pixels
    return _upright(pixels, page.tags.valueof("Orientation", 1)), has_alpha


def jpeg_xl_size(data: bytes) -> tuple[int, int]:
    """Return width and height from the codestream's SizeHeader (ISO/IEC 18181-1).

    The decoder offers no way to learn the size without decoding.
    """
    start = 0
    if not data.startswith(b"\xff\x0a"):
        while data[start + 4 : start + 8] not in (b"jxlc", b"jxlp"):
            length = int.from_bytes(data[start : start + 4])
            if length < 8:
                raise UnreadableError("the JPEG XL header is damaged")
            start += length
        start = data.index(b"\xff\x0a", start + 8)
    bits = int.from_bytes(data[start + 2 : start + 12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        return 8 * (take(5) + 1) if in_eighths else take((9, 13, 18, 30)[take(2)]) + 1

    in_eighths = take(1)
    height = side()
    ratio = (0, 1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)[take(3)]
    return math.floor(height * ratio) if ratio else side(), height


def read_jpeg_xl(data: bytes) -> Array:
    from imagecodecs import jpegxl_decode

    check_size(*jpeg_xl_size(data))
    return jpegxl_decode(data, index=0, numthreads=1)


def register_heif() -> str:
    """Teach Pillow HEIC, and return the name by which it then knows the format."""
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise needs_extra("HEIC", "pillow-heif", "heif") from None
    register_heif_opener()
    return "HEIF"
