"""Pictures for a page, as data URLs."""

import base64
import io
import time
from collections.abc import Iterable

import numpy as np
from PIL import Image

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.errors import ImageError
from tellapart.core.threads import parallel_map
from tellapart.data.conversion import Conversion
from tellapart.search.ledger import Entry
from tellapart.search.probing import content_of

LARGE, SMALL = 224, 112
_MOST_BYTES = 5_000_000


def data_url(picture: Image.Image, kind: str = "png") -> str:
    picture.save(file := io.BytesIO(), kind, quality=82)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def thumbnails(
    wanted: Iterable[tuple[Entry, int]], conversion: Conversion, seconds: float
) -> dict[tuple[str, int], str]:
    """Return pictures by name and side, in the order wanted, until the time or the room is used."""
    deadline, made, room = time.perf_counter() + seconds, {}, _MOST_BYTES

    def make(item: tuple[Entry, int]) -> str | None:
        entry, side = item
        try:
            picture = conversion.picture(content_of(entry), least_side=side)
        except ImageError:
            return None  # The file has changed or gone; its name is still shown.
        picture.thumbnail((side, side))
        return data_url(picture, "jpeg")

    items = {
        (entry.name, side): (entry, side) for entry, side in wanted if not entry.form.is_private
    }
    for key, url in zip(items, parallel_map(make, items.values()), strict=True):
        if url:
            made[key], room = url, room - len(url)
        if room < 0 or time.perf_counter() > deadline:
            break
    return made


def spotlit(pixels: Pixels, heat: Floats) -> str:
    """Dim an image except where the heat is high."""
    picture = Image.fromarray(pixels).resize((LARGE, LARGE), Image.Resampling.BICUBIC)
    levels = (heat.clip(min=0) / max(heat.max(), 1e-12)).astype(np.float32)
    light = np.asarray(Image.fromarray(levels).resize(picture.size, Image.Resampling.BICUBIC))
    light = 0.15 + 0.85 * light.clip(0, 1)[:, :, None]
    mixed = np.asarray(picture) * light + (1 - light) * (10, 20, 70)
    return data_url(Image.fromarray(mixed.astype(np.uint8)), "jpeg")
