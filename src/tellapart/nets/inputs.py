"""The forms in which an estimator takes its images: one array, or a collection to convert."""

import os
from typing import Any

import numpy as np
from PIL import Image
from sklearn.utils.validation import validate_data

from tellapart.core.arrays import Array
from tellapart.core.errors import TellapartError
from tellapart.data.images import Images


def is_collection(X: Any) -> bool:
    """Say whether X is paths, PIL images or arrays of several shapes, and not one array."""
    is_list = isinstance(X, list | tuple)
    if is_list and all(isinstance(item, np.ndarray) for item in X):
        return len({item.shape for item in X}) > 1
    first = next(iter(X), None) if is_list or getattr(X, "ndim", 0) == 1 else X
    return isinstance(first, Images | Image.Image | str | os.PathLike)


def as_images(estimator: Any, X: Any, *, reset: bool) -> Array:
    """Return an array as (n, height, width, channels). A row becomes one place of many channels."""
    if not isinstance(X, np.memmap) or X.ndim < 2:  # Checking a map would read all of it.
        X = validate_data(estimator, X, dtype=[np.float32, np.uint8], allow_nd=True, reset=reset)
    if X.ndim > 4:
        raise TellapartError(f"An array of shape {X.shape} is neither rows nor images.")
    return np.expand_dims(X, {2: (1, 2), 3: (3,), 4: ()}[X.ndim])


def one_for_each(labels: Array, pixels: Array) -> Array:
    if len(labels) != len(pixels):
        raise TellapartError(
            f"There are {len(pixels)} images and {len(labels)} labels; give one for each."
        )
    return labels
