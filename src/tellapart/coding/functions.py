"""Sparse coding and pooling as functions of plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.utils import check_array

from tellapart.classifiers.kernels import kernel_matrix
from tellapart.coding.coder import combined
from tellapart.coding.codes import add_codes
from tellapart.coding.lasso import Lasso
from tellapart.coding.sparse import encode_all
from tellapart.core.arrays import Floats
from tellapart.core.checks import check_choice, check_number
from tellapart.core.errors import TellapartError
from tellapart.core.memory import check_fits
from tellapart.features.pooling import Pyramid, grids_of, match_weights
from tellapart.numerics.distances import as_floats

_FLOATS = (np.float64, np.float32)


def sparse_encode(
    X: ArrayLike, dictionary: ArrayLike, alpha: float = 0.15, *, sparse_output: bool = False
) -> Any:
    """Return, for each row x, the code a that minimises ½‖x − aD‖² + alpha·‖a‖₁.

    The solution is exact up to rounding: float32 if both arrays are, and else float64.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    dictionary : array-like of shape (n_atoms, n_features)
        D. Its atoms may have any length, and may repeat.
    alpha : float, default=0.15
    sparse_output : bool, default=False
        Return a SciPy ``csr_array``, which is far smaller, in place of an array.

    Examples
    --------
    >>> sparse_encode([[1.0, -0.5, 0.1]], np.eye(3), alpha=0.25)
    array([[ 0.75, -0.25,  0.  ]])
    """
    check_number("alpha", alpha)
    rows, atoms = (as_floats(check_array(given, dtype=_FLOATS)) for given in (X, dictionary))
    if rows.shape[1] != atoms.shape[1]:
        raise TellapartError(
            f"X has {rows.shape[1]} features, and the dictionary's atoms have {atoms.shape[1]}. "
            "Both hold one vector in each row."
        )
    kind = np.result_type(rows, atoms)
    if not sparse_output:
        check_fits(kind.itemsize * len(rows) * len(atoms), "These codes", "Use sparse_output=True.")
    starts, indices, values = encode_all(Lasso(atoms.astype(kind)), rows, alpha)
    codes = csr_array((values, indices, starts), (len(rows), len(atoms)))
    return codes.sorted_indices() if sparse_output else codes.toarray()


def pool(
    codes: ArrayLike,
    centres: ArrayLike,
    shape: tuple[int, int],
    pyramid: Sequence[int | str] = (1, 2, 4),
    pooling: str = "max",
) -> Floats:
    """Return (regions, length): the "mean", "sum" or "max" magnitude of the codes in each region.

    ``centres`` holds each code's (row, column) in an image of that ``shape``. Regions run grid by
    grid and row by row; an empty one gives zeros.

    Examples
    --------
    >>> pool([[1], [-5]], [(2, 1), (2, 7)], (4, 8), [1, "1x2"]).ravel()
    array([5., 1., 5.])
    """
    check_choice("pooling", pooling, ("max", "mean", "sum"))
    rows, points = check_array(codes, dtype=_FLOATS), check_array(centres)
    if points.shape != (len(rows), 2) or len(shape) != 2 or min(shape) <= 0:
        raise TellapartError("Give a (row, column) for each code, and the image's (height, width).")
    placed = Pyramid.of(points, shape, grids_of(pyramid))
    pieces = np.zeros((placed.members.shape[1], rows.shape[1]), rows.dtype)
    add_codes(rows, placed.pieces, pieces, by_max=pooling == "max")
    return combined(pieces, placed, pooling)


def pyramid_match_kernel(
    X: ArrayLike, Z: ArrayLike | None = None, pyramid: Sequence[int | str] = (1, 2, 4)
) -> Floats:
    """Return the kernel of Lazebnik et al. (2006) between images, from their counts of each word.

    X and Z are (images, regions, words), as `pool` gives with "sum", or those flattened.

    Examples
    --------
    >>> left, right = ([pool([[1]], [(0, x)], (8, 8), pooling="sum")] for x in (0, 3))
    >>> pyramid_match_kernel(left, right)
    array([[0.5]])
    """
    grids = grids_of(pyramid)
    weights = match_weights(grids)

    def weighted(given: ArrayLike) -> Floats:
        counts = check_array(given, allow_nd=True, dtype=_FLOATS)
        if counts[0].size % len(weights):
            raise TellapartError(
                f"{counts[0].size} values do not divide into {len(weights)} regions."
            )
        counts = counts.reshape(len(counts), len(weights), -1)
        totals = counts.sum(axis=(1, 2), keepdims=True) / len(grids)
        return (counts * weights[:, None] / np.where(totals, totals, 1)).reshape(len(counts), -1)

    return kernel_matrix(weighted(X), None if Z is None else weighted(Z), "intersection")
