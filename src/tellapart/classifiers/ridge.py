"""Ridge regression on class indicators, with exact held-out scores and no refitting.

Both forms minimise ‖Y − XW − b‖² + λ‖W‖², with b unpenalised. With H the hat matrix and E the
residuals, the model fitted without the rows g scores them Y_g − (I − H_gg)⁻¹ E_g.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, get_blas_funcs, get_lapack_funcs

from tellapart.core.arrays import Floats, Ints

_BLOCK = 2048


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


class PrimalRidge:
    """Fits from features (n, d) with n far above d, a block of rows at a time.

    One eigendecomposition of the covariance serves every penalty.
    """

    def __init__(self, features: Floats, truth: Ints, class_count: int) -> None:
        self._features, self._truth, self._class_count = features, truth, class_count
        self.mean = features.mean(axis=0, dtype=np.float64)
        self._shares = np.bincount(truth, minlength=class_count) / len(truth)
        covariance = np.zeros((features.shape[1],) * 2)
        cross = np.zeros((features.shape[1], class_count))
        for rows in self._blocks():
            centred = features[rows] - self.mean
            covariance += centred.T @ centred
            cross += centred.T @ self._targets(rows)
        spectrum, self._basis = np.linalg.eigh(covariance)
        self._spectrum = spectrum.clip(min=0)
        self._cross = self._basis.T @ cross

    def weights(self, penalty: float) -> Floats:
        """Return W (d, classes); the scores are (x − mean)·W plus the class shares."""
        return self._basis @ (self._cross / (self._spectrum + penalty)[:, None])

    def held_out(
        self, penalties: tuple[float, ...], folds: list[Ints], owners: Ints | None = None
    ) -> Floats:
        """Return (penalties, n, classes) scores, each from the fit without the row's fold."""
        count = len(self._truth)
        scores = np.zeros((len(penalties), count, self._class_count), np.float32)
        numbers = iter(range(len(folds)))
        for rows, spans in self._whole_folds(folds):
            own = np.ones(len(rows), bool)
            if owners is not None:
                for span in spans:
                    own[span] = owners[rows[span]] == next(numbers)
            rotated = (self._features[rows] - self.mean) @ self._basis
            targets = self._targets(rows)
            for index, penalty in enumerate(penalties):
                scale = 1 / np.sqrt(self._spectrum + penalty)
                # H = ZZᵀ, where the constant column stands for the intercept.
                z = np.column_stack([rotated * scale, np.full(len(rows), count**-0.5)])
                residuals = targets - self._shares - z[:, :-1] @ (self._cross * scale[:, None])
                errors = residuals / (1 - np.einsum("ij,ij->i", z, z))[:, None]
                for span in spans:
                    errors[span] = _without_fold(z[span], residuals[span])
                scores[index, rows[own]] = (targets - errors)[own]
        return scores

    def _targets(self, rows: Ints) -> Floats:
        return (self._truth[rows, None] == np.arange(self._class_count)).astype(np.float64)

    def _blocks(self) -> list[Ints]:
        return np.array_split(np.arange(len(self._truth)), -(-len(self._truth) // _BLOCK))

    def _whole_folds(self, folds: list[Ints]) -> Iterator[tuple[Ints, list[slice]]]:
        """Yield blocks of rows that split no fold, with the place of each fold in the block."""
        is_alone = np.ones(len(self._truth), bool)
        gathered: list[Ints] = []
        spans: list[slice] = []
        for number, fold in enumerate(folds, 1):
            is_alone[fold] = False
            start = spans[-1].stop if spans else 0
            gathered.append(fold)
            spans.append(slice(start, start + len(fold)))
            if spans[-1].stop >= _BLOCK or number == len(folds):
                yield np.concatenate(gathered), spans
                gathered, spans = [], []
        for rows in self._blocks():
            yield rows[is_alone[rows]], []


def _without_fold(z: Floats, residuals: Floats) -> Floats:
    """Return (I − ZZᵀ)⁻¹E, through whichever of ZZᵀ and ZᵀZ is smaller."""
    count, width = z.shape
    if count <= width:
        return np.linalg.solve(np.eye(count) - z @ z.T, residuals)
    return residuals + z @ np.linalg.solve(np.eye(width) - z.T @ z, z.T @ residuals)
