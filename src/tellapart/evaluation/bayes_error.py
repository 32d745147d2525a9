"""The least error that any classifier can reach, if the classes are Gaussians."""

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.errors import TellapartError

_DRAWS, _VALUES = 20_000, 20_000_000
_RIDGE = 1e-9


def gaussian_bayes_error(means: ArrayLike, covariances: ArrayLike, priors: ArrayLike) -> float:
    """Return E[1 − max P(c|x)], for means (classes, d) and covariances (classes, d, d).

    The mean is taken over a Latin hypercube: right to about 1e-4 in one dimension, 3e-3 in more.

    Examples
    --------
    >>> round(gaussian_bayes_error([0, 2], [1, 1], [0.5, 0.5]), 4)
    0.1587
    """
    from scipy.special import ndtri, softmax

    shares = np.asarray(priors, np.float64)
    centres = np.asarray(means, np.float64).reshape(len(shares), -1)
    count, width = centres.shape
    try:
        roots = np.linalg.cholesky(np.reshape(covariances, (count, width, width)))
    except ValueError:
        raise TellapartError(
            f"Give {count} positive definite covariances of {width} x {width}."
        ) from None
    draws = int(np.clip(_VALUES // (count * width), 1000, _DRAWS))
    quantiles = np.tile(ndtri((np.arange(draws) + 0.5) / draws), (width, 1))
    normal = np.random.default_rng(0).permuted(quantiles, axis=1)
    offsets = np.log(shares) - np.log(np.einsum("cii->ci", roots)).sum(axis=1)
    inverses, errors = np.linalg.inv(roots), []
    for centre, root in zip(centres, roots, strict=True):
        whitened = inverses @ (root @ normal + (centre - centres)[:, :, None])
        posteriors = softmax(offsets[:, None] - np.square(whitened).sum(axis=1) / 2, axis=0)
        errors.append(1 - posteriors.max(axis=0).mean())
    return float(np.average(errors, weights=shares))


def bayes_error(features: ArrayLike, labels: ArrayLike) -> float:
    """Fit a Gaussian to each class's rows, or to its scores, and return their Bayes error."""
    classes, truth, counts = np.unique(labels, return_inverse=True, return_counts=True)
    rows = np.asarray(features, np.float64).reshape(len(truth), -1)
    if len(classes) < 2 or counts.min() <= rows.shape[1]:
        raise TellapartError(
            f"Densities in {rows.shape[1]} dimensions need two or more classes, with at least "
            f"{rows.shape[1] + 1} images each."
        )
    floor = _RIDGE * (rows.var(axis=0).mean() or 1) * np.eye(rows.shape[1])
    parts = [rows[truth == number] for number in range(len(classes))]
    covariances = [np.cov(part, rowvar=False) + floor for part in parts]
    return gaussian_bayes_error([part.mean(axis=0) for part in parts], covariances, counts)
