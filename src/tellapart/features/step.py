"""Steps: what turns one image into one vector, with no scikit-learn, so that models start quickly.

An image here is height × width × 1 or 3 channels, as bytes or as float32 on the same 0 to 255
scale.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
from PIL import Image

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_count
from tellapart.core.errors import TellapartError

STEPS_VERSION = 1
"""Part of the cache key: raise it when a change alters what any step computes."""
MOST_SIZE = 4096
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class TooSmallError(TellapartError):
    """An image does not hold even one patch."""


class Descriptors(NamedTuple):
    """Local ``values`` (n, d) and their (row, column) ``centres`` in an image of ``shape``."""

    values: Floats
    centres: Floats
    shape: tuple[int, int]


@dataclass(eq=False, repr=False, kw_only=True)
class Step:
    """Squashes the image to ``size`` × ``size``, if that is given, and describes it."""

    size: int | None = None

    is_grey: ClassVar[bool] = False
    """Whether it reads brightness alone."""
    follows_shape: ClassVar[bool] = True
    """Whether a value's meaning depends on the image's width and height."""
    learns: ClassVar[bool] = False

    def __call__(self, image: Array) -> Array:
        return self._vector(self.prepared(image))

    def check(self) -> None:
        """Raise `TellapartError` if a setting is unusable."""
        if self.size is not None:
            check_count("size", self.size, 1, MOST_SIZE)

    def length(self, image: Array) -> int:
        """Return how long the vector of such an image will be, even before learning."""
        trial = deepcopy(self) if self.learns else self
        trial.learn(lambda _: image, 1)
        return len(trial(image))

    def learn(self, image: Callable[[int], Array], count: int) -> None:
        """Learn from training images, which ``image`` reads by their numbers below ``count``."""

    def check_learned(self) -> None:
        """Raise ValueError unless what was learned is whole. Files are not trusted."""

    def prepared(self, image: Array) -> Array:
        if self.is_grey:
            image = grey(image)
        if self.size is not None and image.shape[:2] != (self.size, self.size):
            image = resized(image, self.size, self.size)
        return np.ascontiguousarray(image)

    def _vector(self, image: Array) -> Array:
        raise NotImplementedError


class LocalStep(Step):
    """Describes patches of the image; its vector is all of their descriptors in a row."""

    reads_any_size: ClassVar[bool] = True

    def descriptors(self, image: Array) -> Descriptors:
        """Describe an image that is `prepared`."""
        raise NotImplementedError

    def _vector(self, image: Array) -> Array:
        return self.descriptors(image).values.reshape(-1)


def grey(image: Array) -> Array:
    """Return one channel of brightness, with the weights of ITU-R BT.601."""
    if image.shape[2] == 1:
        return image
    if image.dtype == np.uint8:
        return np.asarray(Image.fromarray(image).convert("L"))[:, :, None]
    return np.einsum("yxc,c->yx", image, _LUMA)[:, :, None]


def coloured(image: Array) -> Array:
    return image if image.shape[2] == 3 else np.repeat(image, 3, axis=2)


def resized(image: Array, height: int, width: int) -> Array:
    is_rgb = image.dtype == np.uint8 and image.shape[2] == 3
    parts = [image] if is_rgb else np.moveaxis(image, 2, 0)
    bicubic = Image.Resampling.BICUBIC
    return np.dstack(
        [np.asarray(Image.fromarray(x).resize((width, height), bicubic)) for x in parts]
    )


def check_holds(image: Array, side: int, what: str) -> None:
    if min(image.shape[:2]) < side:
        raise TooSmallError(
            f"An image of {image.shape[1]} x {image.shape[0]} pixels is smaller than {what} of "
            f"{side} x {side}. Give a larger size, or make that smaller."
        )


def patch_grid(image: Array, patch: int, step: int) -> tuple[int, int, Floats]:
    """Return how many rows and columns of patches fit, and their centres row by row."""
    check_holds(image, patch, "one patch")
    rows, columns = ((side - patch) // step + 1 for side in image.shape[:2])
    return rows, columns, _centres(rows, columns, patch, step)


@lru_cache(16)
def _centres(rows: int, columns: int, patch: int, step: int) -> Floats:
    centres = np.ascontiguousarray(np.indices((rows, columns)).reshape(2, -1).T * step + patch / 2)
    centres.flags.writeable = False
    return centres
