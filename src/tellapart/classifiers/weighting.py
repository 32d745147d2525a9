"""Class and sample weights as one weight for each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tellapart.core.arrays import Array, Floats
from tellapart.core.errors import TellapartError


def row_weights(
    labels: Array,
    classes: Array,
    class_weight: str | Mapping[Any, float] | None,
    sample_weight: ArrayLike | None,
) -> Floats:
    """Return the product of both, for rows with those class numbers."""
    weights = np.ones(len(labels))
    if sample_weight is not None:
        given = np.asarray(sample_weight, np.float64)
        if given.shape not in ((), weights.shape):
            raise TellapartError(
                f"sample_weight has the shape {given.shape}; it needs {len(labels)} values."
            )
        weights *= given
    if class_weight is not None and labels.ndim == 2:
        raise TellapartError("class_weight needs one label for each row, not a table of them.")
    if isinstance(class_weight, Mapping):
        if unknown := set(class_weight).difference(classes.tolist()):
            raise TellapartError(f"class_weight names {unknown}, which is not among {classes}.")
        weights *= np.array([class_weight.get(name, 1) for name in classes.tolist()])[labels]
    elif class_weight == "balanced":
        totals = np.bincount(labels, weights)
        weights /= np.where(totals > 0, totals, 1)[labels]
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise TellapartError("The weights must be finite, not negative, and not all zero.")
    return weights
