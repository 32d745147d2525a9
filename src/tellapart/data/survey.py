"""A quick first pass over the images: what each one is, without the cost of decoding most."""

from typing import NamedTuple

import numpy as np

from tellapart.core.errors import ImageError
from tellapart.core.progress import Progress
from tellapart.core.threads import map_quick
from tellapart.data.conversion import Bands, read_bands
from tellapart.data.depth import Range, own_range
from tellapart.data.images import Images
from tellapart.data.source import Content


class Facts(NamedTuple):
    """What is known of a readable image. ``value_range`` is None for 8-bit data."""

    fingerprint: str
    value_range: Range | None
    has_more_frames: bool


def examine_depth(content: Content, bands: Bands | None) -> tuple[Range | None, bool]:
    """Return the image's own range if it is deeper than 8 bits, and whether it has more frames."""
    may_be_deep, has_more_frames = content.probe()
    if may_be_deep and (pixels := read_bands(content, bands)).dtype != np.uint8:
        # Other counts of bands get a range for each band.
        return own_range(pixels) if pixels.shape[2] in (1, 3) else None, has_more_frames
    return None, has_more_frames


def survey(images: Images, bands: Bands | None, progress: Progress) -> list[Facts | ImageError]:
    """Hash each image and read its header. Only images deeper than 8 bits are decoded."""

    def examine(row: int) -> Facts | ImageError:
        try:
            content = images.content(row)
            value_range, has_more_frames = examine_depth(content, bands)
            return Facts(content.fingerprint(), value_range, has_more_frames and not bands)
        except ImageError as error:
            return error.detached()

    found = map_quick(examine, range(len(images)))
    return list(progress.track(found, len(images), "Checking files"))
