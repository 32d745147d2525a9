"""How well held-out images got their labels, where each may have any number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.evaluation.held_out import Origin
from tellapart.evaluation.intervals import Rate, cluster_bootstrap, rate, wilson
from tellapart.evaluation.measures import inflation_of
from tellapart.evaluation.roc import Roc

_VALUES_TO_RESAMPLE = 4_000_000


class LabelScore(NamedTuple):
    """A figure is None where the images cannot give it. An untrained label has no threshold."""

    name: str
    images: int
    average_precision: float | None
    recall: Rate | None
    precision: Rate | None
    threshold: float | None


class LabelMeasures(NamedTuple):
    """``accuracy`` counts the images with every label right.

    ``chance`` is the mean average precision of guessing, and ``log_loss`` the binary cross-entropy.
    """

    origin: Origin
    images: int
    groups: int
    mean_average_precision: Rate | None
    chance: float | None
    accuracy: Rate
    log_loss: float
    labels: list[LabelScore]


def measure_labels(
    origin: Origin,
    probabilities: Floats,
    thresholds: Floats,
    targets: Bools,
    groups: Ints,
    names: Sequence[str],
) -> LabelMeasures:
    """``names`` and ``targets`` go on to any labels that the model lacks, and so never gives."""
    inflation, known = inflation_of(origin), len(thresholds)
    padding = (0, 0), (0, len(names) - known)
    given, scores = np.pad(probabilities >= thresholds, padding), np.pad(probabilities, padding)
    ranked = np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0))
    curves = {label: Roc.of(targets[:, label], scores[:, label]) for label in ranked.tolist()}

    def among(chosen: Bools, hits: Bools) -> Rate | None:
        return rate(hits[chosen], groups[chosen], inflation=inflation)

    accuracy = among(np.ones(len(targets), bool), np.asarray((given == targets).all(axis=1)))
    assert accuracy is not None
    likelihoods = np.where(targets[:, :known], probabilities, 1 - probabilities)
    carriers = len(np.unique(groups[targets.any(axis=1)]))
    return LabelMeasures(
        origin,
        len(targets),
        len(np.unique(groups)),
        _mean_precision(list(curves.values()), groups, carriers, inflation) if curves else None,
        float(targets[:, ranked].mean()) if curves else None,
        accuracy,
        float(-np.log(likelihoods.clip(min=1e-12)).mean()),
        [
            LabelScore(
                name,
                int(targets[:, at].sum()),
                curves[at].average_precision if at in curves else None,
                among(targets[:, at], given[:, at]),
                among(given[:, at], targets[:, at]),
                float(thresholds[at]) if at < known else None,
            )
            for at, name in enumerate(names)
        ],
    )


def _mean_precision(curves: list[Roc], groups: Ints, carriers: int, inflation: float) -> Rate:
    def measure(weights: Floats) -> float:
        drawn = (curve.weighted(weights) for curve in curves)
        values = [own.average_precision for own in drawn if own.hits[-1]]
        return min(1.0, float(np.mean(values))) if values else np.nan

    resamples = int(np.clip(_VALUES_TO_RESAMPLE // (len(curves) * (len(groups) + 500)), 40, 1000))
    value, low, high = cluster_bootstrap(measure, groups, resamples)
    # A bootstrap sees no risk where nothing went wrong.
    least, stretch = (1 - wilson(1, carriers).low) * value**4, np.sqrt(inflation)
    return Rate(
        value,
        max(0.0, float(value - stretch * max(value - low, least))),
        min(1.0, float(value + stretch * (high - value))),
    )
