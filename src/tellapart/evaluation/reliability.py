"""Whether probabilities mean what they say."""

from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints

_BINS = 15


class Bin(NamedTuple):
    images: int
    confidence: float
    accuracy: float


class Reliability(NamedTuple):
    """``error`` is the mean gap between confidence and accuracy, over 15 equal ``bins``."""

    error: float
    log_loss: float
    brier: float
    bins: list[Bin]


def reliability(probabilities: Floats, predicted: Ints, truth: Ints) -> Reliability:
    rows, count = np.arange(len(truth)), probabilities.shape[1]
    confidence, right = probabilities[rows, predicted], predicted == truth
    own = np.where(truth < count, probabilities[rows, truth.clip(max=count - 1)], 0)
    places = np.minimum((confidence * _BINS).astype(np.intp), _BINS - 1)
    sums = zip(*(np.bincount(places, x).tolist() for x in (None, confidence, right)), strict=True)
    bins = [Bin(images, sure / images, hits / images) for images, sure, hits in sums if images]
    return Reliability(
        sum(one.images * abs(one.confidence - one.accuracy) for one in bins) / len(truth),
        float(-np.log(own.clip(min=1e-15)).mean()),
        float((np.square(probabilities).sum(axis=1) - 2 * own + 1).mean()),
        bins,
    )
