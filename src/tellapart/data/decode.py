"""From a file's bytes, a PIL image or an array to pixels in their own depth.

The result is height × width × channels: the first frame, upright, with transparency composited on
white and, for 8-bit data, in sRGB. One channel is grey and three are RGB; any other count is bands
that the user must choose from.
"""

import io
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from tellapart.core.arrays import Array
from tellapart.data import codecs, dicom
from tellapart.data.depth import on_white
from tellapart.data.formats import (
    HEAD_BYTES,
    MAX_PIXELS,
    PILLOW_FORMATS,
    UnreadableError,
    check_size,
    explain_unknown,
    pixel_limit,
    sniff,
)

_DEEP_MODES = ("I", "F", "I;16", "I;16B", "I;16L", "I;16N")


def decode_bytes(
    data: bytes, *, least_side: int = 0, as_bands: bool = False, windowed: bool = True
) -> Array:
    """Decode a file.

    A JPEG is decoded at a fraction of its size as long as both sides stay above ``least_side``.
    With ``as_bands``, a fourth channel and the pages of a TIFF are kept as bands.
    """
    kind = sniff(data[:HEAD_BYTES])
    if kind == "DICOM":
        return decode_array(dicom.read_pixels(data, windowed=windowed))
    if kind == "JXL":
        return decode_array(codecs.read_jpeg_xl(data), last_is_alpha=True)
    if kind == "TIFF" and (stack := codecs.read_unusual_tiff(data, as_bands=as_bands)):
        return decode_array(stack[0], last_is_alpha=stack[1])
    picture = _open(data, kind)
    if codecs.is_deep_colour_png(data):
        pixels = codecs.read_png(data, _orientation(picture))
        return decode_array(pixels, last_is_alpha=True)
    if least_side:
        picture.draft(None, (least_side, least_side))
    picture.load()
    return _from_pillow(picture)


def decode_picture(picture: Image.Image) -> Array:
    """Decode a PIL image, which is left unchanged."""
    check_size(*picture.size)
    return _from_pillow(picture.copy())


def decode_array(array: Array, *, last_is_alpha: bool | None = None) -> Array:
    """Bring an array to height × width × channels.

    Unless told, the last of four channels counts as opacity if it is 8-bit, constant or a fraction.
    """
    if array.dtype.kind not in "buif" or array.ndim not in (2, 3) or array.size == 0:
        raise UnreadableError(
            f"an array of shape {array.shape} and type {array.dtype} is not an image; "
            "it must be height x width, or height x width x channels, of numbers"
        )
    if array.ndim == 2:
        array = array[:, :, None]
    elif (
        last_is_alpha is None
        and array.shape[2] > 4
        and (array.shape[0] in (1, 3) or array.shape[0] != array.shape[1] == array.shape[2])
    ):
        array = np.moveaxis(array, 0, 2)  # PyTorch's order, with the channels first.
    check_size(array.shape[1], array.shape[0], array.shape[2])
    if array.dtype == bool:
        array = array.astype(np.uint8) * 255
    if last_is_alpha is None and array.shape[2] == 4:
        alpha = array[:, :, 3]
        last_is_alpha = array.dtype == np.uint8 or alpha.max() <= 1 or np.ptp(alpha) == 0
    return on_white(array) if last_is_alpha and array.shape[2] in (2, 4) else array


def probe(data: bytes) -> tuple[bool, bool]:
    """From the header alone, say whether the file may exceed 8 bits and has further frames."""
    kind = sniff(data[:HEAD_BYTES])
    if kind == "DICOM":
        return True, dicom.count_frames(data) > 1
    if kind == "JXL":
        check_size(*codecs.jpeg_xl_size(data))
        return True, False
    if kind == "TIFF":
        return codecs.probe_tiff(data)
    picture = _open(data, kind)
    # The second frame of a phone's JPEG is a preview or a depth map, which nobody misses.
    has_frames = kind != "JPEG" and getattr(picture, "is_animated", False)
    return picture.mode in _DEEP_MODES or codecs.is_deep_colour_png(data), has_frames


def jpeg_header(data: bytes) -> tuple[tuple[int, int], float | None]:
    """Return a JPEG's full size, and when it was taken if it says so."""
    picture = _open(data, "JPEG")
    if "exif" in picture.info:
        with suppress(Exception):  # A damaged EXIF block can raise nearly anything.
            stamp = picture.getexif().get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
            taken = datetime.strptime(stamp, "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
            return picture.size, taken.timestamp()
    return picture.size, None


def _open(data: bytes, kind: str | None) -> Image.Image:
    formats = PILLOW_FORMATS if kind != "HEIF" else (codecs.register_heif(),)
    try:
        # By path, Pillow maps some uncompressed TIFFs into memory and scrambles them.
        picture = Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError:
        raise UnreadableError(explain_unknown(data[:HEAD_BYTES])) from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        limit = min(pixel_limit.get(), 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise UnreadableError(
            f"it has more pixels than the limit of {limit / 1e6:g} megapixels; "
            "shrink it or cut it into tiles"
        ) from None
    check_size(*picture.size)
    return picture


def _orientation(picture: Image.Image) -> int:
    with suppress(Exception):  # A damaged EXIF block can raise nearly anything.
        return int(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _from_pillow(picture: Image.Image) -> Array:
    with suppress(Exception):  # As above; the picture itself is already loaded and sound.
        ImageOps.exif_transpose(picture, in_place=True)
    if picture.mode in _DEEP_MODES:
        pixels = np.asarray(picture)[:, :, None]
        if (key := picture.info.get("transparency")) is None:
            return pixels
        return on_white(np.dstack([pixels, (pixels != key) * np.uint16(65535)]))

    profile = picture.info.get("icc_profile")
    alpha = None
    if picture.has_transparency_data:
        is_grey = picture.mode in ("1", "L", "LA", "La")
        picture = picture.convert("LA" if is_grey else "RGBA")
        alpha = picture.getchannel("A")
        picture = picture.convert("L" if is_grey else "RGB")
    elif picture.mode not in ("L", "RGB", "CMYK"):
        picture = picture.convert("L" if picture.mode == "1" else "RGB")
    if profile and (transform := _to_srgb(profile, picture.mode)):
        picture = transform.apply(picture)
    elif picture.mode == "CMYK":
        picture = picture.convert("RGB")
    if alpha is not None:
        picture = Image.composite(picture, Image.new(picture.mode, picture.size, "white"), alpha)
    return np.atleast_3d(np.asarray(picture))


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion that the profile asks for, or None if it does not fit the picture."""
    try:
        # Without its one-pixel cache, a transform is safe to share between threads.
        return ImageCms.buildTransform(
            io.BytesIO(profile),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,
        )
    except ImageCms.PyCMSError:
        return None
