"""Pictures of learned dictionaries."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tellapart.classifiers.templates import as_pictures, sheet
from tellapart.coding.step import CodedStep
from tellapart.core.arrays import Floats, Pixels
from tellapart.core.errors import TellapartError
from tellapart.features.hog import HogStep
from tellapart.features.patches import PatchStep
from tellapart.features.pixels import PixelStep
from tellapart.features.sift import SiftStep

_STAR = 11


def dictionary_picture(
    source: CodedStep | ArrayLike, shape: Sequence[int] | None = None, *, most: int = 256
) -> Image.Image:
    """Return a sheet of the first ``most`` atoms.

    Parameters
    ----------
    source : fitted `CodedFeatures`, or array-like of shape (n_atoms, n_features)
        Atoms of pixels are drawn with zero as mid-grey. Those of SIFT and HOG are drawn as a star
        in each cell, with a stroke along each edge direction, as bright as its positive weight.
    shape : (height, width) or (height, width, 3)
        Of an atom, if ``source`` is an array.

    Examples
    --------
    >>> dictionary_picture(np.eye(4), (2, 2)).size
    (54, 54)
    """
    if isinstance(source, CodedStep):
        tiles = tiles_of(getattr(source, "step_", source), most)
        if tiles is None:
            raise TellapartError("Only atoms of patches, square pixels, SIFT and HOG can be drawn.")
    elif shape is None:
        raise TellapartError("Give the shape of an atom, such as (6, 6, 3).")
    else:
        tiles = as_pictures(np.atleast_2d(np.asarray(source, float))[:most], shape)
    return sheet(tiles)


def tiles_of(step: CodedStep, most: int) -> Pixels | None:
    """Return a picture of each atom, or None if its descriptors have no visible form."""
    if not hasattr(step.coder, "dictionary_"):
        raise TellapartError("There is no dictionary before fitting.")
    atoms, descriptor = step.coder.dictionary_[:most], step.descriptor
    if step.projection_ is not None:
        atoms = (atoms + step.projection_[-1]) @ step.projection_[:-1].T
    if isinstance(descriptor, SiftStep):
        return _stars(atoms.reshape(len(atoms), 4, 4, 8), np.arange(8) * np.pi / 4)
    if isinstance(descriptor, HogStep):
        cells = atoms.reshape(len(atoms), descriptor.block, descriptor.block, descriptor.bins)
        return _stars(cells, (np.arange(descriptor.bins) + 0.5) * np.pi / descriptor.bins)
    if isinstance(descriptor, PatchStep | PixelStep):
        channels = () if descriptor.grey else (3,)
        side = math.isqrt(atoms.shape[1] // math.prod(channels))
        if side * side * math.prod(channels) == atoms.shape[1]:
            return as_pictures(atoms, (side, side, *channels))
    return None


def _stars(cells: Floats, gradients: Floats) -> Pixels:
    y, x = np.indices((_STAR, _STAR)) - _STAR // 2
    across = np.cos(gradients)[:, None, None] * x + np.sin(gradients)[:, None, None] * y
    strokes = (1 - np.abs(across)).clip(min=0) * (np.hypot(y, x) <= _STAR / 2)
    drawn = (np.square(cells.clip(min=0))[..., None, None] * strokes).max(axis=3)
    tiles = drawn.transpose(0, 1, 3, 2, 4).reshape(len(cells), cells.shape[1] * _STAR, -1)
    return np.rint(255 * tiles / tiles.max(axis=(1, 2), keepdims=True).clip(1e-30)).astype(np.uint8)
