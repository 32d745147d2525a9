"""Sorting images without labels into groups."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tellapart.clustering.kmeans import KMeans
from tellapart.clustering.mixture import GaussianMixture
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_choice, check_count
from tellapart.core.progress import Progress
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.dataset import Dataset
from tellapart.data.images import Images
from tellapart.data.source import Source
from tellapart.evaluation.novelty import unit_rows
from tellapart.numerics.axes import spread_sample
from tellapart.search.ledger import Ledger
from tellapart.search.options import Options
from tellapart.search.pool import read_pool

METHODS = ("kmeans", "mixture", "tree")
_WIDTH, _WIDTH_FOR_MIXTURE = 128, 32
_COUNTS = (*range(2, 17), 18, 20, 24, 28, 32, 40, 50)
_TO_SUGGEST, _TO_SEED, _TO_LINK, _STARTS = 1500, 5000, 3000, 20
_LEAST_MEAN_SIZE = 4


class Clusters(NamedTuple):
    """``labels`` counts from 0, the largest cluster first; an unreadable image has −1.

    ``typicality`` is each image's cosine with its cluster's centre. ``silhouettes`` says, from −1
    to 1, how clearly each count that was tried parts the images.
    """

    labels: Ints
    typicality: Floats
    suggested: int
    silhouettes: dict[int, float]


def cluster(
    images: Images | Iterable[Source],
    count: int | None = None,
    *,
    method: str = "kmeans",
    backbone: str | os.PathLike[str] | None = DEFAULT_BACKBONE,
    size: int | None = None,
    bands: Sequence[int] | None = None,
    device: str = "auto",
    random_state: int = 0,
    verbose: bool = False,
) -> Clusters:
    """Group paths, PIL images or arrays by what they show.

    ``count`` is by default the suggested one. ``method`` is ``"kmeans"``, ``"mixture"`` or
    ``"tree"``. The other settings are those of `ImageClassifier`.
    """
    images, ledger = Images.of(images), Ledger(Progress(shown=verbose))
    check_request(count, method, len(images))
    options = Options.of(backbone, size, bands, device, None, random_state)
    pool = read_pool(Dataset.of(images, [()] * len(images)), options, ledger)
    found, rows = (
        clusters_of(pool.vectors, count, method, options.seed),
        [entry.position for entry in pool.entries],
    )
    labels, typicality = np.full(len(images), -1), np.full(len(images), np.nan)
    labels[rows], typicality[rows] = found.labels, found.typicality
    ledger.warn()
    return found._replace(labels=labels, typicality=typicality)


def check_request(count: int | None, method: str, images: int) -> None:
    check_choice("The method", method, METHODS)
    if count is not None:
        check_count("The count of clusters", count, 2, max(2, min(images, _TO_LINK)))


def clusters_of(vectors: Floats, count: int | None, method: str, seed: int) -> Clusters:
    check_request(count, method, len(vectors))
    rows = unit_rows(vectors[:, :_WIDTH])
    silhouettes = _silhouettes(spread_sample(rows, _TO_SUGGEST), seed)
    suggested = max(silhouettes, key=silhouettes.__getitem__, default=2)
    labels = {"kmeans": k_means, "mixture": _mixture, "tree": _tree}[method](
        rows, count or suggested, seed
    )
    labels = np.argsort(-np.bincount(labels), kind="stable").argsort()[labels]
    return Clusters(labels, typicality_of(rows, labels), suggested, silhouettes)


def k_means(rows: Floats, count: int, seed: int, starts: int = _STARTS) -> Ints:
    fitted = KMeans(count, metric="cosine", n_init=starts, random_state=seed)
    if len(fitted.fit(spread_sample(rows, _TO_SEED)).labels_) < len(rows):
        fitted.set_params(init=fitted.cluster_centers_).fit(rows)
    return fitted.labels_


def typicality_of(rows: Floats, labels: Ints) -> Floats:
    return np.einsum("nd,nd->n", rows, unit_rows(_sums(rows, labels))[labels])


def _mixture(rows: Floats, count: int, seed: int) -> Ints:
    leading, start = rows[:, :_WIDTH_FOR_MIXTURE], k_means(rows, count, seed)
    means = (_sums(leading, start) / np.bincount(start).clip(min=1)[:, None])[np.unique(start)]
    mixture = GaussianMixture(len(means), covariance="diagonal", reg_covar=1e-3, init=means)
    return mixture.fit_predict(leading)


def _tree(rows: Floats, count: int, seed: int) -> Ints:
    """Cut Ward's tree of the images or, of many, of a sample that the others then join."""
    from scipy.cluster.hierarchy import fcluster, linkage

    sample = spread_sample(rows, _TO_LINK)
    labels = fcluster(linkage(sample, "ward"), count, "maxclust") - 1
    is_whole = len(sample) == len(rows)
    return labels if is_whole else (rows @ unit_rows(_sums(sample, labels)).T).argmax(axis=1)


def _silhouettes(rows: Floats, seed: int) -> dict[int, float]:
    from sklearn.metrics import silhouette_score

    distances, found = (1 - rows @ rows.T).clip(min=0), {}
    np.fill_diagonal(distances, 0)
    for count in (count for count in _COUNTS if count * _LEAST_MEAN_SIZE <= len(rows)):
        if len(np.unique(labels := k_means(rows, count, seed, starts=3))) == count:
            found[count] = float(silhouette_score(distances, labels, metric="precomputed"))
    return found


def _sums(rows: Floats, labels: Ints) -> Floats:
    return np.column_stack([np.bincount(labels, column) for column in rows.T])
