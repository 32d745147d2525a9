"""The head of a Gaussian Bayes classifier.

A covariance is kept as its principal axes with their variances, and one variance for all other
directions. So its size follows the number of samples where features outnumber them, and any
shrinkage only changes the variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_floats
from tellapart.core.threads import map_blocks
from tellapart.numerics.moments import block_rows

_LEAST_LOG = -1e30


@dataclass(frozen=True, eq=False)
class GaussianHead:
    """One normal density for each class.

    There is one covariance, or one per class. ``axes`` is (covariances, rank, features), with rows
    of zeros as padding, or None for the features' own axes. ``variances`` is (covariances, rank),
    and ``rest`` (covariances,) holds for the directions beyond the rank.
    """

    priors: Floats
    means: Floats
    axes: Floats | None
    variances: Floats
    rest: Floats

    def __call__(self, vectors: Array) -> Floats:
        return self.scores_of(log_densities([self], vectors)[0])

    def log_posteriors(self, log_density: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            joint = log_density + np.log(self.priors)
        joint -= joint.max(axis=1, keepdims=True)
        return joint - np.log(np.exp(joint).sum(axis=1, keepdims=True))

    def scores_of(self, log_density: Floats) -> Floats:
        """Return −ln(1 − ln posterior). Raw log-posteriors are too extreme to calibrate."""
        return -np.log1p(-self.log_posteriors(log_density).clip(min=_LEAST_LOG))

    def check(self, classes: int, features: int) -> None:
        count = 1 if len(self.variances) == 1 else classes
        rank = features if self.axes is None else self.axes.shape[1]
        check_floats("priors", self.priors, classes)
        check_floats("means", self.means, classes, features)
        check_floats("variances", self.variances, count, rank)
        check_floats("rest", self.rest, count)
        if self.axes is not None:
            check_floats("axes", self.axes, count, rank, features)
        if (
            min(self.variances.min(), self.rest.min(), self.priors.max()) <= 0
            or min(self.priors) < 0
        ):
            raise ValueError("a variance or a prior is not positive")


def log_densities(heads: Sequence[GaussianHead], X: Array) -> Floats:
    """Return ln p(x | class) as (heads, n, classes), for heads that differ only in variances."""
    means, axes = heads[0].means, heads[0].axes
    variances = np.stack([head.variances for head in heads], axis=-1)
    rest = np.stack([head.rest for head in heads], axis=-1)
    features, rank = means.shape[1], variances.shape[1]
    constants = np.log(variances).sum(axis=1) + (features - rank) * np.log(rest)
    constants += features * np.log(2 * np.pi)
    # Below full rank, the squared length counts at the rest's precision, less the part on the axes.
    of_length = (1 / rest) * (axes is not None and axes.any(axis=2).sum() < len(axes) * features)
    of_axes = 1 / variances - of_length[:, None]

    def separate(rows: Floats, index: int) -> Floats:
        gaps = rows - means[index]
        turned = gaps if axes is None else gaps @ axes[index].T
        lengths = np.einsum("nd,nd->n", gaps, gaps)[:, None]
        return np.square(turned, dtype=np.float64) @ of_axes[index] + lengths * of_length[index]

    centre = means.mean(axis=0)
    is_shared = len(variances) == 1 and axes is not None
    turned_means = (means - centre) @ axes[0].T if is_shared and axes is not None else means

    def shared(rows: Floats, shared_axes: Floats) -> Floats:
        centred = rows - centre
        turned = centred @ shared_axes.T
        return np.stack(
            [
                _squared_distances(turned, turned_means, of_axes[0, :, head])
                + (_squared_distances(centred, means - centre, share) if share else 0)
                for head, share in enumerate(of_length[0])
            ]
        )

    def block(at: slice) -> Floats:
        rows = X[at].astype(means.dtype)
        if is_shared and axes is not None:
            squares = shared(rows, axes[0])
        else:
            squares = np.stack([separate(rows, index).T for index in range(len(means))], axis=-1)
        return -(squares + constants.T[:, None]) / 2

    return np.concatenate(list(map_blocks(block, len(X), max(256, block_rows(X)))), axis=1)


def _squared_distances(rows: Floats, means: Floats, weights: Floats | float) -> Floats:
    rows, weighted = rows.astype(np.float64), means * np.asarray(weights, np.float64)
    own = np.einsum("nd,nd->n", rows * weights, rows)
    return own[:, None] - 2 * rows @ weighted.T + np.einsum("cd,cd->c", weighted, means)
