"""A quick first pass over the images: what each one is, without the cost of decoding most."""

from typing import NamedTuple

import numpy as np

from tellapart.core.errors import ImageError
from tellapart.core.progress import Progress
from tellapart.core.threads import parallel_map
from tellapart.data.conversion import Bands, read_bands
from tellapart.data.depth import Range, own_range
from tellapart.data.images import Images


class Facts(NamedTuple):
    """What is known of a readable image. ``value_range`` is None for 8-bit data."""

    fingerprint: str
    value_range: Range | None
    has_more_frames: bool


def survey(images: Images, bands: Bands | None, progress: Progress) -> list[Facts | ImageError]:
    """Hash each image and read its header. Only images deeper than 8 bits are decoded."""

    def examine(row: int) -> Facts | ImageError:
        try:
            content = images.content(row)
            may_be_deep, has_more_frames = content.probe()
            value_range = None
            if may_be_deep and (pixels := read_bands(content, bands)).dtype != np.uint8:
                value_range = own_range(pixels)
            return Facts(content.fingerprint(), value_range, has_more_frames and bands is None)
        except ImageError as error:
            return error.detached()

    found = parallel_map(examine, range(len(images)))
    return list(progress.track(found, len(images), "Checking files"))
