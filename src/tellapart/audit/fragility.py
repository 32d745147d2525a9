"""Where a classifier is fragile: under harder images, in parts of a class, in parts of an image."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tellapart.audit.stresses import KINDS, stress
from tellapart.core.arrays import Floats, Ints, Pixels
from tellapart.core.errors import TellapartError
from tellapart.core.progress import SILENT, Progress
from tellapart.evaluation.intervals import Rate, group_numbers, rate
from tellapart.evaluation.novelty import unit_rows

SEVERITIES = (0.0, 0.25, 0.5, 0.75, 1.0)
_LEAST_IN_CLUSTER, _MOST_CLUSTERS = 10, 4
_CELLS = 7


def robustness(
    predict: Callable[[list[Pixels]], ArrayLike],
    images: Iterable[ArrayLike],
    labels: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    severities: Sequence[float] = SEVERITIES,
    progress: Progress = SILENT,
) -> dict[str, list[Rate]]:
    """Return, for each kind of `stress`, the accuracy of ``predict`` at each severity.

    ``images`` are 8-bit arrays of one shape. Every severity is tried on all of them.
    """
    pixels, truth = [np.asarray(image) for image in images], np.asarray(labels)
    if not pixels or truth.shape != (len(pixels),):
        raise TellapartError(f"There are {len(pixels)} images and {truth.size} labels.")

    def accuracy(changed: list[Pixels]) -> Rate:
        score = rate(np.asarray(predict(changed)) == truth, groups)
        assert score is not None
        return score

    plain, curves = accuracy(pixels), dict[str, list[Rate]]()
    trials = [(kind, severity) for kind in KINDS for severity in severities]
    for kind, severity in progress.track(trials, len(trials), "Trying harder images"):
        changed = [stress(one, kind, severity, seed, pixels) for seed, one in enumerate(pixels)]
        curves.setdefault(kind, []).append(accuracy(changed) if severity else plain)
    return curves


class Cluster(NamedTuple):
    """A part of a class. ``rows`` starts with its most typical image."""

    label: object
    rows: Ints
    recall: Rate


def recall_by_cluster(
    features: ArrayLike, labels: ArrayLike, predicted: ArrayLike, groups: ArrayLike | None = None
) -> list[Cluster]:
    """Split each class by k-means into up to four parts; the least found comes first."""
    from tellapart.clustering.kmeans import KMeans

    rows, truth = unit_rows(features), np.asarray(labels)
    right, numbers, found = np.asarray(predicted) == truth, group_numbers(groups, len(truth)), []
    for label in np.unique(truth).tolist():
        own = np.flatnonzero(truth == label)
        distinct = len(np.unique(rows[own], axis=0))
        count = int(np.clip(distinct // _LEAST_IN_CLUSTER, 1, _MOST_CLUSTERS))
        parts = KMeans(count, random_state=0).fit(rows[own]).labels_
        for members in (own[parts == part] for part in np.unique(parts)):
            members = members[np.argsort(-rows[members] @ rows[members].mean(axis=0))]
            if recall := rate(right[members], numbers[members]):
                found.append(Cluster(label, members, recall))
    return sorted(found, key=lambda cluster: (cluster.recall.high, cluster.recall.value))


def reliance(scores: Callable[[list[Pixels]], Floats], image: Pixels, answer: int) -> Floats:
    """Return, on a grid, how far the answer's lead falls when each part of the image is hidden.

    This is occlusion sensitivity (Zeiler and Fergus 2014). Windows of two cells a side overlap.
    """
    ys, xs = (np.linspace(0, side, _CELLS + 1).round().astype(np.intp) for side in image.shape[:2])
    corners, copies = list(np.ndindex(_CELLS - 1, _CELLS - 1)), [image]
    for y, x in corners:
        copies.append(copy := image.copy())
        copy[ys[y] : ys[y + 2], xs[x] : xs[x + 2]] = image.mean(axis=(0, 1))
    table = scores(copies)
    leads = table[:, answer] - np.delete(table, answer, axis=1).max(axis=1)
    totals, turns = np.zeros((2, _CELLS, _CELLS))
    for (y, x), fall in zip(corners, leads[0] - leads[1:], strict=True):
        totals[y : y + 2, x : x + 2] += fall
        turns[y : y + 2, x : x + 2] += 1
    return totals / turns
