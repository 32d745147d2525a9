"""The normalisation that HOG's blocks and SIFT's descriptors share."""

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.features.hog_graph import CLIP
from tellapart.numerics.compiled import summing_kernel


@summing_kernel
def l2_hys(rows: Floats, epsilon: float, last_epsilon: float, least: float) -> None:
    """Divide rows by √(‖v‖² + ε²), clip at 0.2, divide again; zero any shorter than ``least``."""
    clip, first, last = np.float32(CLIP), np.float32(epsilon**2), np.float32(last_epsilon**2)
    for index in range(len(rows)):
        row, squares = rows[index], np.float32(0)
        for at in range(len(row)):
            squares += row[at] * row[at]
        scale = np.float32(squares >= least**2) / np.sqrt(squares + first)
        squares = np.float32(0)
        for at in range(len(row)):
            value = row[at] * scale
            value = value if value < clip else clip
            row[at] = value
            squares += value * value
        scale = np.float32(1) / np.sqrt(squares + last)
        for at in range(len(row)):
            row[at] *= scale
