"""Sparse coding and local coordinate coding, with their dictionaries.

Sparse codes minimise ½‖x − aD‖² + α‖a‖₁ over atoms no longer than 1. The dictionary is learned
online (Mairal et al., ICML 2009): each batch adds to P = AᵀA and Q = AᵀX, whose past fades, and
each atom in turn then becomes u/max(1, ‖u‖), with u = d_k + (Q_k − P_k·D)/P_kk.

Local coordinate codes (Yu, Zhang and Gong, NIPS 2009) minimise ½‖x − aD‖² + μ·Σ|a_k|·‖d_k − x‖²,
with no constraint on Σa. The anchors start from k-means, and each round moves them to the solution
of (AᵀA + 2μ·diag(Σ|A|))·D = (A + 2μ|A|)ᵀX.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tellapart.coding.coder import Coder
from tellapart.coding.codes import Sparse
from tellapart.coding.lasso import Lasso, check_gram_fits
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_positive
from tellapart.core.threads import map_blocks
from tellapart.numerics.compiled import kernel, summing_kernel
from tellapart.numerics.distances import unit_rows

_ROWS_AT_ONCE = 256
_ATOMS_AT_ONCE = 64
_FADING = 4


def encode_all(solver: Lasso, X: Floats, alpha: float, *, is_local: bool = False) -> Sparse:
    """Code any number of rows on all threads."""
    parts = list(
        map_blocks(lambda at: solver(X[at], alpha, is_local=is_local), len(X), _ROWS_AT_ONCE)
    )
    counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    _, indices, values = map(np.concatenate, zip(*parts, strict=True))
    return Sparse(counts.cumsum(), indices, values)


@dataclass(eq=False, repr=False, kw_only=True)
class _LassoCoder(Coder):
    wants_unit_rows = True

    def check(self) -> None:
        super().check()
        check_gram_fits(self.atoms, copies=4)

    @cached_property
    def _cached_solver(self) -> Lasso:
        return Lasso(self.dictionary_)


@dataclass(eq=False, repr=False, kw_only=True)
class SparseCoder(_LassoCoder):
    alpha: float = 0.15
    batches: int = 100
    batch_size: int = 2048

    def check(self) -> None:
        super().check()
        check_positive("alpha", self.alpha)
        check_count("batches", self.batches)
        check_count("batch_size", self.batch_size)

    def encode(self, X: Floats) -> Sparse:
        return self._cached_solver(X, self.alpha)

    def _learn(self, X: Floats) -> None:
        random, usable = np.random.default_rng(self.random_state), np.flatnonzero(X.any(axis=1))
        X = X[usable] if 0 < len(usable) < len(X) else X
        dictionary = unit_rows(X[random.choice(len(X), self.atoms, replace=len(X) < self.atoms)])
        P, Q = np.zeros((self.atoms, self.atoms), X.dtype), np.zeros_like(dictionary)
        size, idle = min(self.batch_size, len(X)), np.zeros(self.atoms)
        for step in range(1, self.batches + 1):
            batch = X[random.choice(len(X), size, replace=False)]
            codes = encode_all(Lasso(dictionary), batch, self.alpha)
            # Weighing later batches more fades the sums, without a pass over them.
            _accumulate(*codes, batch, (step / self.batches) ** _FADING, 0.0, P, Q)
            _update_atoms(dictionary, P, Q)
            idle = np.where(np.bincount(codes.indices, minlength=self.atoms), 0, idle + size)
            unused = np.flatnonzero(idle > min(8 * self.atoms, 2 * len(X)))[:size]
            if len(unused) and step < self.batches:
                worst = np.argsort(-_residuals(*codes, batch, dictionary))[: len(unused)]
                dictionary[unused] = unit_rows(batch[worst])
                P[unused] = P[:, unused] = Q[unused] = idle[unused] = 0
        self.dictionary_ = dictionary


@dataclass(eq=False, repr=False, kw_only=True)
class LocalCoder(_LassoCoder):
    mu: float = 0.1
    rounds: int = 5

    def check(self) -> None:
        super().check()
        check_positive("mu", self.mu)
        check_count("rounds", self.rounds, 0)

    def encode(self, X: Floats) -> Sparse:
        return self._cached_solver(X, self.mu, is_local=True)

    def _learn(self, X: Floats) -> None:
        from scipy.linalg import cho_factor, cho_solve

        anchors = self._centres(X)
        for _ in range(self.rounds):
            codes = encode_all(Lasso(anchors), X, self.mu, is_local=True)
            P, Q = np.zeros((self.atoms, self.atoms)), np.zeros(anchors.shape)
            _accumulate(*codes, X, 1.0, 2.0 * self.mu, P, Q)
            # A slight pull towards where they are keeps unused anchors in place.
            pull = 1e-9 * (P.diagonal().max() or 1)
            P[np.diag_indices_from(P)] += pull
            moved = cho_solve(cho_factor(P, overwrite_a=True), Q + pull * anchors)
            anchors = np.ascontiguousarray(moved, X.dtype)
        self.dictionary_ = anchors


@kernel
def _accumulate(
    starts: Ints,
    indices: Ints,
    values: Floats,
    X: Floats,
    weight: float,
    locality: float,
    P: Floats,
    Q: Floats,
) -> None:
    """Add weight·(AᵀA + locality·diag(Σ|A|)) to P, and weight·(A + locality·|A|)ᵀX to Q."""
    for row in range(len(X)):
        for entry in range(starts[row], starts[row + 1]):
            atom, amount = indices[entry], weight * values[entry]
            for other in range(starts[row], starts[row + 1]):
                P[atom, indices[other]] += amount * values[other]
            P[atom, atom] += locality * abs(amount)
            sums, x, share = Q[atom], X[row], Q.dtype.type(amount + locality * abs(amount))
            for feature in range(len(x)):
                sums[feature] += share * x[feature]


def _update_atoms(dictionary: Floats, P: Floats, Q: Floats) -> None:
    """Update each atom in turn. One matrix product gives the pulls on a whole block of them."""
    for first in range(0, len(P), _ATOMS_AT_ONCE):
        at = slice(first, first + _ATOMS_AT_ONCE)
        _update_block(dictionary[at], np.ascontiguousarray(P[at, at]), Q[at] - P[at] @ dictionary)


@summing_kernel
def _update_block(atoms: Floats, P: Floats, pulls: Floats) -> None:
    move = np.empty_like(atoms[0])
    for index in range(len(atoms)):
        if P[index, index] > 0:
            atom, squares = atoms[index], 0.0
            for feature in range(len(atom)):
                move[feature] = atom[feature] + pulls[index, feature] / P[index, index]
                squares += np.float64(move[feature]) ** 2
            scale = 1 / max(1.0, np.sqrt(squares))
            for feature in range(len(atom)):
                new = move[feature] * scale
                move[feature], atom[feature] = new - atom[feature], new
            for later in range(index + 1, len(atoms)):
                pull, link = pulls[later], P[index, later]
                for feature in range(len(atom) if link else 0):
                    pull[feature] -= link * move[feature]


@summing_kernel
def _residuals(
    starts: Ints, indices: Ints, values: Floats, X: Floats, dictionary: Floats
) -> Floats:
    squares, left = np.zeros(len(X)), np.empty_like(X[0])
    for row in range(len(X)):
        for feature in range(len(left)):
            left[feature] = X[row, feature]
        for entry in range(starts[row], starts[row + 1]):
            atom, amount = dictionary[indices[entry]], values[entry]
            for feature in range(len(left)):
                left[feature] -= amount * atom[feature]
        for feature in range(len(left)):
            squares[row] += left[feature] ** 2
    return squares
