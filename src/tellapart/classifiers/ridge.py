"""Ridge regression on class indicators, with exact held-out scores and no refitting.

It minimises ‖Y − XW − b‖² + λ‖W‖², with b unpenalised. With H the hat matrix and E the
residuals, the model fitted without the rows g scores them Y_g − (I − H_gg)⁻¹ E_g.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, get_blas_funcs, get_lapack_funcs

from tellapart.core.arrays import Floats, Ints


class DualFit(NamedTuple):
    """W = Xᵀ·coefficients; ``held_out`` is each row's score from the fit without its fold."""

    coefficients: Floats
    held_out: Floats


def fit_dual(
    gram: Floats, targets: Floats, penalty: float, folds: list[Ints], owners: Ints | None = None
) -> DualFit:
    """Fit from the Gram matrix XXᵀ (n, n), in its precision. Rows in none of ``folds`` stand alone.

    Where folds overlap, ``owners`` says which one scores each row.

    With A = (XXᵀ + λI)⁻¹ and u = A1, the intercept turns A into B = A − uuᵀ/1ᵀu, and I − H = λB.
    Writing A = RᵀR, B is PᵀP, where P is R without its component along R1.
    """
    # Adding a constant to every entry leaves B as it is, and makes a centred matrix less singular.
    shifted = gram + gram.dtype.type(1)
    shifted[np.diag_indices_from(shifted)] += penalty
    lower = cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
    trtri, gesv = get_lapack_funcs(("trtri", "gesv"), (lower,))
    root, _ = trtri(lower, lower=True, overwrite_c=True)
    # Everything below stays in SciPy's BLAS or none: NumPy's own copy would compete for the cores.
    gemm, ger = get_blas_funcs(("gemm", "ger"), (root,))
    along = root.sum(axis=1)
    along /= np.sqrt(np.square(along).sum())
    root = ger(-1.0, along, np.einsum("i,ij->j", along, root), a=root, overwrite_a=True)
    coefficients = gemm(1.0, root, gemm(1.0, root, targets), trans_a=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = coefficients / np.einsum("ij,ij->j", root, root)[:, None]
    for number, rows in enumerate(folds):
        if len(rows) < len(gram):
            block = gemm(1.0, root[:, rows], root[:, rows], trans_a=True)
            own = slice(None) if owners is None else owners[rows] == number
            errors[rows[own]] = gesv(block, coefficients[rows])[2][own]
    return DualFit(coefficients, targets - errors)
