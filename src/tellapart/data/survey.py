"""A quick first pass over the images: what each one is, and a thumbnail of it."""

import json
import math
from typing import NamedTuple

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.errors import ImageError
from tellapart.core.progress import Progress
from tellapart.core.threads import map_quick
from tellapart.data import conversion, decode, dicom
from tellapart.data.conversion import Bands, as_picture, read_bands
from tellapart.data.depth import Range, measured, own_range, to_8_bit
from tellapart.data.formats import HEAD_BYTES, sniff
from tellapart.data.images import Images
from tellapart.data.source import Content, blame

THUMBNAIL = (16, 16, 3)
_WORTH_CACHING = 100_000


class Form(NamedTuple):
    """What a file is, apart from what it shows. ``taken`` is in seconds, by the camera's clock.

    ``is_private`` marks a scan whose pixels may name the patient.
    """

    width: int
    height: int
    format: str
    is_grey: bool
    taken: float | None = None
    is_private: bool = False


class Facts(NamedTuple):
    """What is known of a readable image. ``value_range`` is None for 8-bit data."""

    fingerprint: str
    value_range: Range | None
    has_more_frames: bool
    form: Form
    thumbnail: bytes
    patient: str | None = None


def picture_range(pixels: Array) -> Range | None:
    """Return the own range of a picture deeper than 8 bits. Grids get a range for each band."""
    return own_range(pixels) if pixels.dtype != np.uint8 and pixels.shape[2] in (1, 3) else None


def survey(
    images: Images, bands: Bands | None, progress: Progress, cache: FeatureCache | None = None
) -> list[Facts | ImageError]:
    """Hash and decode each image; a JPEG at as little as an eighth of its size."""

    def examine(row: int) -> Facts | ImageError:
        try:
            content = images.content(row)
            fingerprint = content.fingerprint()
            is_large = isinstance(content.data, bytes) and len(content.data) > _WORTH_CACHING
            if cache is None or not is_large:
                return _examined(content, fingerprint, bands)
            key = cache_key("survey", fingerprint, bands, conversion.VERSION)
            if stored := cache.get(key):
                text, _, thumbnail = stored.partition(b"\n")
                ends, has_more, form, patient = json.loads(text)
                return Facts(
                    fingerprint, ends and tuple(ends), has_more, Form(*form), thumbnail, patient
                )
            facts = _examined(content, fingerprint, bands)
            cache.put(
                key, json.dumps([*facts[1:4], facts.patient]).encode() + b"\n" + facts.thumbnail
            )
        except ImageError as error:
            return error.detached()
        return facts

    found = map_quick(examine, range(len(images)))
    return list(progress.track(found, len(images), "Checking files"))


def _examined(content: Content, fingerprint: str, bands: Bands | None) -> Facts:
    pixels = read_bands(content, bands, least_side=4 * THUMBNAIL[0])
    (height, width), kind, taken, has_more = pixels.shape[:2], "array", None, False
    box, patient, is_private = None, None, False
    if isinstance(content.data, bytes):
        kind = sniff(content.data[:HEAD_BYTES]) or "other"
        if kind == "JPEG":
            sides, taken = decode.jpeg_header(content.data)
            width, height = sorted(sides, reverse=width > height)
            # Shrinking as it decodes rounds the size up, and the padding would shift the thumbnail.
            shrunk = 2 ** round(math.log2(max(sides) / max(pixels.shape[:2])))
            box = 0, 0, min(width / shrunk, pixels.shape[1]), min(height / shrunk, pixels.shape[0])
        else:
            has_more = content.probe()[1] and not bands
        if kind == "DICOM":
            with blame(content.name):
                patient, is_private = dicom.about_patient(content.data)
    value_range = picture_range(pixels)
    if pixels.shape[2] not in (1, 3):
        values = measured(pixels)
        pixels = np.dstack(
            [values[:, :, start % values.shape[2] :: 3].mean(2) for start in range(3)]
        )
    if pixels.dtype != np.uint8:
        kind, pixels = f"deep {kind}", to_8_bit(pixels, value_range or own_range(pixels))
    small = as_picture(pixels).resize(THUMBNAIL[:2], Image.Resampling.BICUBIC, box, reducing_gap=4)
    thumbnail = small.convert("RGB").tobytes()
    is_grey = thumbnail[::3] == thumbnail[1::3] == thumbnail[2::3]
    return Facts(
        fingerprint,
        value_range,
        has_more,
        Form(width, height, kind, is_grey, taken, is_private),
        thumbnail,
        patient,
    )
