"""Mapping 16-bit, integer and floating-point pixels to 8 bits."""

from collections.abc import Iterable

import numpy as np

from tellapart.core.arrays import Array, Pixels

Range = tuple[float, float]

_USUAL_WHITES = (1.0, 255.0, 4095.0, 65535.0)


def _usual_white(brightest: float) -> float | None:
    return next((white for white in _USUAL_WHITES if brightest <= white), None)


def measured(pixels: Array) -> Array:
    """Return float32 pixels in which NaN stands for every way of marking missing data."""
    values = pixels.astype(np.float32)
    if pixels.dtype.kind == "f":
        values[np.abs(values) > 1e37] = np.nan
    return values


def own_range(pixels: Array) -> Range:
    """Return the darkest and the brightest value that two neighbouring pixels reach.

    A lone hot or dead pixel would otherwise squeeze everything else into a few grey levels.
    """
    values = measured(pixels)
    if np.isnan(values).all():
        return 0.0, 0.0
    left, right = values[:, :-1], values[:, 1:]
    low = np.fmin.reduce(np.maximum(left, right), axis=None, initial=np.inf)
    high = np.fmax.reduce(np.minimum(left, right), axis=None, initial=-np.inf)
    if not low < high:
        low, high = np.nanmin(values), np.nanmax(values)
    return float(low), float(high)


def common_range(ranges: Iterable[Range]) -> Range | None:
    """Return one range for a data set, so that brightness keeps its meaning between images.

    Data that fills most of a usual scale gets that scale, which stays the same as images are added.
    """
    ends = np.array(list(ranges))
    if len(ends) == 0:
        return None
    low, high = float(ends.min()), float(ends.max())
    white = _usual_white(high)
    if white and low >= 0 and high - low >= 0.75 * white:
        return 0.0, white
    return low, high


def assumed_range(pixels: Array) -> Range:
    """Return the range for a deep image shown to a model that has only seen 8-bit ones."""
    low, high = own_range(pixels)
    white = _usual_white(high)
    return (0.0, white) if white and low >= 0 else (low, high)


def to_8_bit(pixels: Array, value_range: Range) -> Pixels:
    """Return `to_levels` as whole numbers."""
    values = to_levels(pixels, value_range)
    return np.rint(values, out=values).astype(np.uint8)


def to_levels(pixels: Array, value_range: Range) -> Array:
    """Map the range linearly onto 0 to 255, clipping outside it. Missing data is black."""
    low, high = value_range
    if not low < high:
        low, high = min(low, 0.0), _usual_white(high) or high
    values = np.nan_to_num(measured(pixels), nan=low, copy=False)
    np.clip(values, low, high, out=values)
    values -= low
    values *= 255 / (high - low)
    return values


def on_white(pixels: Array) -> Array:
    """Composite pixels whose last channel is opacity on white, in their own depth."""
    colour, alpha = pixels[:, :, :-1], pixels[:, :, -1:]
    if pixels.dtype == np.uint8:
        white = opaque = 255.0
    else:
        brightest, most_opaque = float(colour.max()), float(alpha.max())
        white = _usual_white(brightest) or brightest
        opaque = _usual_white(most_opaque) or most_opaque
    if alpha.min() >= opaque:
        return colour
    opacity = alpha.astype(np.float32) / opaque
    mixed = colour * opacity + white * (1 - opacity)
    return (mixed if pixels.dtype.kind == "f" else np.rint(mixed)).astype(pixels.dtype)
