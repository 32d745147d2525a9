"""Drawing how unusual each part of an image is."""

import numpy as np
from PIL import Image

from tellapart.core.arrays import Floats

_FAINT, _ALARM, _STRONGEST = 0.7, 1.0, 1.3


def heat_map(picture: Image.Image, heat: Floats) -> Image.Image:
    """Tint the picture yellow where the heat nears 1, and red beyond, on one scale for all."""
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    levels, marks = np.asarray(smooth), (_FAINT, _ALARM, _STRONGEST)
    channels = (255, 255, 230), (230, 150, 0), (0, 0, 0), (0, 130, 160)
    tint = np.dstack([np.interp(levels, marks, values) for values in channels]).astype(np.uint8)
    return Image.alpha_composite(picture.convert("RGBA"), Image.fromarray(tint)).convert("RGB")
