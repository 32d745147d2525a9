"""The ridge regression of `ridge.py` for far more rows than features, a block of rows at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.row_file import Table
from tellapart.core.threads import map_blocks

_BLOCK, _BLOCKS_IN_A_TASK = 2048, 4


class _Sums(NamedTuple):
    """XᵀX and XᵀY of some rows, where X ends in a column of ones."""

    squares: Floats
    cross: Floats


class PrimalRidge:
    """One eigendecomposition of the covariance serves every penalty."""

    def __init__(self, features: Table, truth: Ints, class_count: int) -> None:
        self._features, self._truth, self._class_count = features, truth, class_count
        self._type = np.result_type(features[:1], np.float32)
        # Products in single precision are exact enough once the rows lie about the origin.
        self._origin = features[:_BLOCK].mean(axis=0, dtype=np.float64).astype(self._type)
        squares, cross = self._all = self._sums(np.arange(len(truth)))
        offset, self._shares = squares[-1, :-1] / len(truth), cross[-1] / len(truth)
        self.mean = self._origin + offset
        spectrum, self._basis = np.linalg.eigh(
            squares[:-1, :-1] - np.outer(squares[-1, :-1], offset)
        )
        self._spectrum = spectrum.clip(min=0)
        self._cross = self._basis.T @ (cross[:-1] - np.outer(offset, cross[-1]))

    def weights(self, penalty: float) -> Floats:
        """Return W (d, classes); the scores are (x − mean)·W plus the class shares."""
        return self._basis @ (self._cross / (self._spectrum + penalty)[:, None])

    def held_out(
        self,
        penalties: tuple[float, ...],
        folds: list[Ints],
        owners: Ints | None = None,
        wanted: Ints | None = None,
    ) -> Floats:
        """Return (penalties, rows, classes) scores, each from the fit without the row's fold.

        They are those of the ``wanted`` rows, or of all. Rows in none of ``folds`` stand alone.
        """
        count = len(self._truth)
        wanted = np.arange(count) if wanted is None else wanted
        scores = np.zeros((len(penalties), len(wanted), self._class_count), np.float32)
        places, is_alone = np.full(count, -1), np.ones(count, bool)
        places[wanted] = np.arange(len(wanted))
        small = []
        for number, rows in enumerate(folds):
            is_alone[rows] = False
            own = (places[rows] >= 0) & (True if owners is None else owners[rows] == number)
            if own.any() and len(rows) > len(self._basis):
                scores[:, places[rows[own]]] = self._refitted(penalties, rows, rows[own])
            elif own.any():
                small.append((rows, own))
        alone = wanted[is_alone[wanted]]
        for rows, own, spans in _in_blocks(small, alone):
            scores[:, places[rows[own]]] = self._corrected(penalties, rows, spans)[:, own]
        return scores

    def _corrected(self, penalties: tuple[float, ...], rows: Ints, spans: list[slice]) -> Floats:
        """Take each small fold's own pull out of its residuals."""
        rotated = (self._features[rows] - self.mean) @ self._basis
        targets, scores = self._truth[rows, None] == np.arange(self._class_count), []
        for penalty in penalties:
            scale = 1 / np.sqrt(self._spectrum + penalty)
            # H = ZZᵀ, where the constant column stands for the intercept.
            z = np.column_stack([rotated * scale, np.full(len(rows), len(self._truth) ** -0.5)])
            residuals = targets - self._shares - z[:, :-1] @ (self._cross * scale[:, None])
            errors = residuals / (1 - np.einsum("ij,ij->i", z, z))[:, None]
            for span in spans:
                kept = np.eye(span.stop - span.start) - z[span] @ z[span].T
                errors[span] = np.linalg.solve(kept, residuals[span])
            scores.append(targets - errors)
        return np.array(scores, np.float32)

    def _refitted(self, penalties: tuple[float, ...], fold: Ints, rows: Ints) -> Floats:
        """Take a large fold's sums out of the whole, and solve again."""
        squares, cross = (
            whole - part for whole, part in zip(self._all, self._sums(fold), strict=True)
        )
        ridge = np.diag(np.append(np.ones(len(self._basis)), 0))
        weights = np.array([np.linalg.solve(squares + one * ridge, cross) for one in penalties])
        blocks = np.array_split(rows, -(-len(rows) // _BLOCK))
        return np.hstack([(self._design(block) @ weights).astype(np.float32) for block in blocks])

    def _sums(self, rows: Ints) -> _Sums:
        def some(at: slice) -> _Sums:
            x, truth = self._design(rows[at]), self._truth[rows[at]]
            marks = np.ones(len(x), x.dtype), (truth, np.arange(len(x)))
            return _Sums(x.T @ x, (sparse.csr_array(marks, (self._class_count, len(x))) @ x).T)

        width = len(self._origin) + 1
        squares, cross = np.zeros((width, width)), np.zeros((width, self._class_count))
        for part in map_blocks(some, len(rows), _BLOCK * _BLOCKS_IN_A_TASK):
            squares += part.squares
            cross += part.cross
        return _Sums(squares, cross)

    def _design(self, rows: Ints) -> Floats:
        design = np.ones((len(rows), len(self._origin) + 1), self._type)
        np.subtract(self._features[rows], self._origin, out=design[:, :-1])
        return design


def _in_blocks(
    folds: list[tuple[Ints, Bools]], alone: Ints
) -> Iterator[tuple[Ints, Bools, list[slice]]]:
    """Yield blocks of rows that split no fold, which of them count, and each fold's place."""
    first, spans = 0, list[slice]()
    for number, (rows, _) in enumerate(folds, 1):
        start = spans[-1].stop if spans else 0
        spans.append(slice(start, start + len(rows)))
        if spans[-1].stop >= _BLOCK or number == len(folds):
            joined, own = map(np.concatenate, zip(*folds[first:number], strict=True))
            yield joined, own, spans
            first, spans = number, []
    for start in range(0, len(alone), _BLOCK):
        rows = alone[start : start + _BLOCK]
        yield rows, np.ones(len(rows), bool), []
