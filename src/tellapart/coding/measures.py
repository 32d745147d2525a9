"""Measures that tell sparse activations from a sparse model, and both from locality."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from tellapart.coding.transformers import VectorCoder
from tellapart.core.checks import check_number
from tellapart.core.errors import TellapartError
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.distances import Metric, all_pairs

_ROWS = 2000


class CodeMeasures(NamedTuple):
    """What `measure_codes` finds. An entry counts as zero below ``threshold`` of its row's largest.

    Attributes
    ----------
    activation_sparsity : float
        The share of zeros in the codes: each input uses few atoms.
    model_sparsity : float
        The share of zeros in the dictionary, or in the ``weights`` given: all inputs use few
        features.
    support_overlap : float
        Of the atoms active for an input or for a noisy copy, the share active for both.
    anchor_distance : float
        The |a|-weighted mean distance from an input to its atoms, over its mean distance to all
        atoms. Near 0 for local codes, and near 1 for codes that ignore where atoms lie.
    """

    activation_sparsity: float
    model_sparsity: float
    support_overlap: float
    anchor_distance: float


def measure_codes(
    coder: VectorCoder,
    X: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    noise: float = 0.1,
    threshold: float = 0.0,
) -> CodeMeasures:
    """Measure a fitted coder on up to 2,000 rows of X.

    Parameters
    ----------
    weights : array-like, optional
        A model whose sparsity to give in place of the dictionary's, such as a classifier's
        ``coef_``.
    noise : float, default=0.1
        The copies' Gaussian noise, as a share of the features' mean deviation.
    threshold : float, default=0
        Raise it for codes that are never exactly zero, such as an RBM's.

    Examples
    --------
    >>> from tellapart.coding import VectorQuantiser
    >>> X = 9 * np.eye(4)
    >>> measure_codes(VectorQuantiser(atoms=4).fit(X), X)[:3]
    (0.75, 0.75, 1.0)
    """
    check_number("noise", noise)
    check_number("threshold", threshold, 0, 1)
    rows = spread_sample(check_array(X, dtype=np.float64), _ROWS)
    jitter = (
        noise * np.sqrt(rows.var(axis=0).mean()) * np.random.default_rng(0).normal(size=rows.shape)
    )

    def use(inputs: np.ndarray) -> np.ndarray:
        """Return how much each row uses each atom, whose code may be a whole block."""
        codes = coder.transform(inputs).reshape(len(inputs), coder.atoms, -1)
        return _thresholded(np.linalg.norm(codes, axis=2), threshold)

    plain, noisy = use(rows), use(rows + jitter)
    if not (is_coded := plain.any(axis=1)).any():
        raise TellapartError("Every code is zero, so there is nothing to measure.")
    both, either = (
        join(plain, noisy).sum(axis=1)[is_coded] for join in (np.logical_and, np.logical_or)
    )
    distances = all_pairs(rows[is_coded], coder.dictionary_, Metric(2))
    near = np.average(distances, axis=1, weights=plain[is_coded])
    model = coder.dictionary_ if weights is None else check_array(weights)
    return CodeMeasures(
        float(np.mean(plain == 0)),
        float(np.mean(_thresholded(np.abs(model), threshold) == 0)),
        float(np.mean(both / either)),
        float(near.mean() / (distances.mean() or 1)),
    )


def _thresholded(sizes: np.ndarray, threshold: float) -> np.ndarray:
    return sizes * (sizes > threshold * sizes.max(axis=1, keepdims=True))
