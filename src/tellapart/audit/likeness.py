"""How alike two images are in layout, tint and lighting, judged from their thumbnails.

Whitening takes out the ways in which many images of the set vary, so that what two images still
share is particular to them. No label is used, and no network. The results are unit rows, whose
product is 1 for equal images and about 0 for unrelated ones.
"""

from collections.abc import Callable

import numpy as np

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.threads import run_blocks
from tellapart.numerics.axes import spread_sample

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SAMPLE, _WIDTH = 2000, 128
_SHRINKAGE = 0.01
# The length of each part of a description, and the spread below which its values are only rounding.
_LOOK, _PATTERN = ((192, 0.02), (192, 0.002), (48, 0.002)), ((256, 0.002),)


def looks(thumbnails: Pixels) -> Floats:
    """For views of one scene: a coarse pattern, the tints, and quantiles of light and tint."""
    return _whitened(thumbnails, _described, _LOOK)


def patterns(thumbnails: Pixels) -> Floats:
    """For copies: the grey pattern, which resizing and compression leave nearly as it is."""

    def described(some: Pixels) -> Floats:
        grey = some.reshape(len(some), -1, 3) @ LUMA
        return (grey - grey.mean(axis=1)[:, None]) / (grey.std(axis=1)[:, None] + 2)

    return _whitened(thumbnails, described, _PATTERN)


def _whitened(
    thumbnails: Pixels, described: Callable[[Pixels], Floats], parts: tuple[tuple[int, float], ...]
) -> Floats:
    sample, (lengths, floors) = described(spread_sample(thumbnails, _SAMPLE)), np.transpose(parts)
    mean, lengths = sample.mean(axis=0), lengths.astype(np.intp)
    variances = np.add.reduceat(sample.var(axis=0), np.cumsum(lengths) - lengths)
    scale = np.repeat((variances + lengths * floors**2) ** -0.5, lengths).astype(np.float32)
    sample = (sample - mean) * scale
    squares, axes = np.linalg.eigh(sample.T @ sample)
    squares = squares.clip(min=0)
    stretch = (squares[-_WIDTH:] + _SHRINKAGE * (squares.sum() or 1)) ** -0.5
    matrix = scale[:, None] * axes[:, -_WIDTH:] * stretch

    whitened = np.empty((len(thumbnails), matrix.shape[1]), matrix.dtype)

    def block(at: slice) -> None:
        rows = (described(thumbnails[at]) - mean) @ matrix
        whitened[at] = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)

    run_blocks(block, len(thumbnails), 1024)
    return whitened


def _described(thumbnails: Pixels) -> Floats:
    count, planes = len(thumbnails), thumbnails.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    flat = planes.reshape(count, -1)
    pattern = (_halved(planes) - flat.mean(axis=1)[:, None]) / (flat.std(axis=1)[:, None] + 2)
    logarithms = np.log(planes + 8)
    light = logarithms.mean(axis=1, keepdims=True)
    tints = logarithms - light
    ordered = np.sort(np.concatenate([light, 2 * tints], axis=1).reshape(count, 4, -1))
    quantiles = ordered[:, :, np.linspace(5, ordered.shape[2] - 6, 12).astype(np.intp)]
    return np.hstack([pattern, _halved(tints), quantiles.reshape(count, -1)])


def _halved(planes: Floats) -> Floats:
    rows = planes[:, :, ::2] + planes[:, :, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]).reshape(len(planes), -1) / 4
