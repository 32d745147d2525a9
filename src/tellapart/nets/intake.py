"""Measuring the training images, to set how a network reads and changes them."""

import math

import numpy as np

from tellapart.core.errors import TellapartError
from tellapart.nets.feed import Feed
from tellapart.nets.network import Intake
from tellapart.numerics.axes import spread_sample

_VALUES_AT_ONCE = 2_000_000
_FARTHEST = 10
_IMAGES_FOR_LIGHT, _SPREADS, _MOST_COLOUR = 1000, 1.5, 2.0


def intake_for(feed: Feed, size: int | None) -> Intake:
    """Standardise each channel, and read three as one if they are equal in every image."""
    shape = feed.pixels.shape[1:]
    at_once = max(2, _VALUES_AT_ONCE // math.prod(shape))
    blocks = (
        feed.pixels[feed.rows[start : start + at_once]] for start in range(0, len(feed), at_once)
    )
    is_grey = shape[2] == 3 and all(
        (block[..., 0] == block[..., channel]).all() for block in blocks for channel in (1, 2)
    )
    sample = feed.pixels[spread_sample(feed.rows, at_once)]
    values = np.ascontiguousarray(
        sample.reshape(-1, shape[2]).T[: 1 if is_grey else None], np.float64
    )
    if not np.isfinite(values).all():
        raise TellapartError("The images hold NaN or infinite values.")
    spans = np.ptp(values, axis=1)
    # By its deviation alone, the rare value of a nearly constant channel would drown all others.
    deviation = np.maximum(
        values.std(axis=1), np.where(spans > 0, spans, spans.max() or 1) / _FARTHEST
    )
    return Intake(
        shape, (size, size) if size else (shape[0], shape[1]), values.mean(axis=1), deviation
    )


def lighting_spread(feed: Feed) -> float:
    """Return the `Augmentation.colour` that changes the light as much as it differs within a class.

    So images taken in all weathers get strong changes, and those whose colour is the class get
    none.
    """
    some = feed.part(spread_sample(np.arange(len(feed)), _IMAGES_FOR_LIGHT))
    step = max(1, max(feed.pixels.shape[1:3]) // 32)
    values = feed.pixels[:, ::step, ::step][some.rows].reshape(len(some), -1)
    if values.min() < 0 or not values.any():  # Zero is not black in standardised data.
        return 0.0
    # Pure black is left out: on such a ground, the share that a figure covers is not its light.
    place = values.shape[1] - 1 - np.count_nonzero(values, axis=1) // 20
    highlights = np.sort(values, axis=1)[np.arange(len(values)), place].astype(float)
    highlights = np.log(highlights + highlights.max() / 50)
    counts = np.bincount(some.truth)
    means = np.bincount(some.truth, highlights) / counts.clip(min=1)
    variance = np.square(highlights - means[some.truth]).sum() / max(
        1, len(some) - np.count_nonzero(counts)
    )
    return round(min(math.expm1(_SPREADS * math.sqrt(variance)), _MOST_COLOUR), 2)
