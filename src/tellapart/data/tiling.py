"""The conversion that cuts a large frame into tiles, so that small things keep their pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from tellapart.core.arrays import Pixels
from tellapart.core.checks import check_count, check_number
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content

OVERLAP = 16


@dataclass(frozen=True, kw_only=True)
class Tiling(Conversion):
    """Overlapping tiles of ``size`` pixels, from a frame that is ``shrink`` times smaller.

    The frame is stretched to the nearest whole number of tiles, so that none is padded or wasted.
    """

    shrink: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("The tiles' size", self.size, 2 * OVERLAP)
        check_number("shrink", self.shrink, 1, 64)

    def along(self, side: int) -> int:
        """Return how many tiles cover that many pixels of the frame."""
        return max(1, round((side / self.shrink - OVERLAP) / (self.size - OVERLAP)))

    def __call__(self, content: Content) -> Pixels:
        """Return tiles × size × size × 3 pixels."""
        picture, step = self.picture(content, least_side=0), self.size - OVERLAP
        width, height = (self.along(side) * step + OVERLAP for side in picture.size)
        frame = np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC).convert("RGB"))
        return (
            sliding_window_view(frame, self.shape)[::step, ::step].reshape(-1, *self.shape).copy()
        )
