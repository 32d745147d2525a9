"""Correcting probabilities where the classes are more or less common than in training."""

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Floats

_TOLERANCE, _ROUNDS = 1e-6, 10_000


def shift_priors(probabilities: ArrayLike, old: ArrayLike, new: ArrayLike) -> Floats:
    """Return probabilities (n, classes), calibrated to the ``old`` shares, for the ``new`` ones."""
    weighted = np.asarray(probabilities, np.float64) * np.divide(new, old)
    return weighted / weighted.sum(axis=-1, keepdims=True)


def estimate_priors(probabilities: ArrayLike, priors: ArrayLike) -> Floats:
    """Return the classes' shares among unlabelled images, by EM (Saerens et al. 2002).

    The probabilities must be calibrated to ``priors``, and each class must look as it did.
    """
    shares = np.divide(priors, np.sum(priors))
    likelihoods = np.asarray(probabilities, np.float64) / shares
    for _ in range(_ROUNDS):
        before, shares = shares, shares * (1 / (likelihoods @ shares) @ likelihoods)
        shares /= len(likelihoods)
        if np.abs(shares - before).max() < _TOLERANCE:
            break
    return shares
