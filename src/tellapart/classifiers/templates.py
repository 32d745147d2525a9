"""Weights and dictionary atoms as pictures."""

import math
from collections.abc import Sequence

import numpy as np

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.errors import TellapartError


def as_pictures(rows: Floats, shape: Sequence[int]) -> Pixels:
    """Return each row as an 8-bit picture of that shape, with zero as mid-grey.

    A few outlying values would leave the rest grey, so each row's largest 0.5% are clipped.
    """
    if math.prod(shape) != rows.shape[1]:
        raise TellapartError(f"{rows.shape[1]} features do not make a picture of shape {shape}.")
    reach = np.quantile(np.abs(rows), 0.995, axis=1, keepdims=True)
    reach = np.where(reach > 0, reach, np.abs(rows).max(axis=1, keepdims=True).clip(min=1e-300))
    return np.rint(127.5 + 127.5 * (rows / reach).clip(-1, 1)).astype(np.uint8).reshape(-1, *shape)
