"""Rough principal axes, for uses where only speed depends on their accuracy."""

import numpy as np

from tellapart.core.arrays import Array, Floats


def spread_sample(rows: Array, count: int) -> Array:
    """Return ``count`` rows, or all. A fixed stride could fall in step with the classes."""
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]


def leading_axes(rows: Floats, count: int) -> tuple[Floats, Floats]:
    """Return up to ``count`` orthonormal axes (d, count), and the sum of squares along each.

    The largest come first. A wide matrix gets one round of subspace iteration (Halko et al. 2011).
    """
    if rows.shape[1] <= 2 * count:
        basis, inner = None, rows
    else:
        seeds = np.random.default_rng(0).standard_normal((len(rows), count), np.float32)
        basis = _orthonormal(rows.T @ (rows @ _orthonormal(rows.T @ seeds)))
        inner = rows @ basis
    squares, axes = np.linalg.eigh(inner.T @ inner)
    squares, axes = (
        squares[::-1][:count].clip(min=0),
        np.ascontiguousarray(axes[:, ::-1][:, :count]),
    )
    return (axes if basis is None else basis @ axes), squares


def _orthonormal(columns: Floats) -> Floats:
    """Return a basis of the columns' span. Products in float64 are far faster than QR."""
    precise = columns.astype(np.float64)
    squares, turn = np.linalg.eigh(precise.T @ precise)
    kept = squares > 1e-9 * squares[-1:]
    return (precise @ (turn[:, kept] / np.sqrt(squares[kept]))).astype(columns.dtype)
