"""What the clustering estimators share."""

from typing import Any

from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from tellapart.core.arrays import DTYPES, Floats
from tellapart.core.errors import TellapartError
from tellapart.numerics.distances import as_floats


def rows_to_fit(estimator: Any, X: ArrayLike, count: int) -> Floats:
    rows = validate_data(estimator, X, dtype=DTYPES)
    if len(rows) < count:
        raise TellapartError(f"Cannot make {count} clusters of only {len(rows)} samples.")
    return as_floats(rows)


def rows_to_place(estimator: Any, X: ArrayLike) -> Floats:
    check_is_fitted(estimator)
    return as_floats(validate_data(estimator, X, dtype=DTYPES, reset=False))
