"""Which images to ask about next, by a ridge head that is refitted after each answer."""

from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.numerics.axes import spread_sample
from tellapart.search.clusters import k_means, typicality_of

_PENALTY, _NOISE, _INTERCEPT = 0.15, 0.3, 0.5
_DOUBT, _CANDIDATES, _FOR_CLUSTERS = 0.15, 600, 2000
_LABELS_TO_HALVE_A_HINT = 10
"""For each class."""


@dataclass(frozen=True)
class Belief:
    """``scores`` (images, classes) are near 1 for an image's class. ``taught`` are their rows."""

    vectors: Floats
    taught: Ints
    scores: Floats

    @classmethod
    def of(cls, vectors: Floats, taught: Ints, truth: Ints, prior: Floats) -> "Belief":
        """Correct ``prior``, each image's probabilities before any label, by the labels."""
        classes, usual = prior.shape[1], prior.mean(axis=0)
        trust = 1 / (1 + len(taught) / (_LABELS_TO_HALVE_A_HINT * max(classes, 1)))
        prior = usual + trust * (prior - usual)
        residuals = np.eye(classes, dtype=np.float32)[truth] - prior[taught]
        return cls(vectors, taught, prior + extend(vectors, taught, residuals))

    def likeliest(self, open_rows: Ints, label: int, count: int) -> Ints:
        """Return the open rows that most probably are of one class."""
        return open_rows[_least(-self.scores[open_rows, label], count)]

    def most_telling(self, open_rows: Ints, count: int) -> Ints:
        """Return doubtful rows that differ from each other, and speak for many other such rows.

        Each is the one whose label would most shrink the head's variance on the doubtful rows.
        """
        ranked = np.partition(self.scores[open_rows], -2, axis=1)
        margins = ranked[:, -1] - ranked[:, -2]
        doubtful = _least(margins, _CANDIDATES)
        rows = self.vectors[open_rows[doubtful]]
        weights = np.exp((margins.min(initial=1) - margins[doubtful]) / _DOUBT)
        known = self.vectors[self.taught]
        precision = np.eye(rows.shape[1], dtype=np.float32) + known.T @ known / _NOISE
        covariance, chosen = rows @ np.linalg.solve(precision, rows.T), list[int]()
        for _ in range(min(count, len(rows))):
            gains = weights * (weights @ np.square(covariance)) / (covariance.diagonal() + _NOISE)
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            link = covariance[best].copy()
            covariance -= np.outer(link, link / (link[best] + _NOISE))
        return open_rows[doubtful[chosen]]


def most_typical(vectors: Floats, open_rows: Ints, count: int) -> Ints:
    """Return the middle of each of ``count`` clusters, which is where to start knowing nothing."""
    if len(sample := spread_sample(open_rows, _FOR_CLUSTERS)) <= count:
        return sample
    labels = k_means(vectors[sample], count, 0, starts=1)
    order = np.argsort(-typicality_of(vectors[sample], labels))
    return sample[order[np.unique(labels[order], return_index=True)[1]]]


def extend(vectors: Floats, rows: Ints, values: Floats) -> Floats:
    """Return ridge regression's values for every vector, from those of some rows."""
    known = np.pad(vectors[rows], ((0, 0), (0, 1)), constant_values=_INTERCEPT)
    gram = known.T @ known + _PENALTY * np.eye(known.shape[1], dtype=np.float32)
    weights = np.linalg.solve(gram, known.T @ values).astype(np.float32)
    return vectors @ weights[:-1] + _INTERCEPT * weights[-1]


def _least(values: Floats, count: int) -> Ints:
    rows = np.argpartition(values, count)[:count] if count < len(values) else np.arange(len(values))
    return rows[np.argsort(values[rows], kind="stable")]
