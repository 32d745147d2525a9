"""Exact solutions of ½‖x − aD‖² + Σ λ_k·|a_k|, by an active-set method on the Gram matrix.

At the optimum, the correlation c = (x − aD)Dᵀ equals λ_k·sign(a_k) on the active atoms, and is
within λ_k elsewhere. An atom that breaks this bound grows, while the active ones move so that their
conditions keep holding; one that reaches zero on the way leaves (Goldfarb and Idnani 1983). An atom
that depends on the active ones just pushes one out, so duplicates need no special care.

Correlations with all atoms are computed only a few times for each row. Each time gives a handful of
candidates, which are then weighed against each other alone.
"""

import numpy as np

from tellapart.coding.codes import Sparse
from tellapart.core.arrays import Floats, Ints
from tellapart.core.memory import check_fits
from tellapart.numerics import lanes
from tellapart.numerics.compiled import inlined, kernel, summing_kernel
from tellapart.numerics.panels import panel_width, squared_norms

_WEAKEST = 0.25


def check_gram_fits(atoms: int, copies: int = 1) -> None:
    check_fits(copies * 4 * atoms**2, f"Sparse coding with {atoms:,} atoms", "Use fewer atoms.")


class Lasso:
    """The solver for one dictionary (atoms, features)."""

    def __init__(self, dictionary: Floats) -> None:
        check_gram_fits(len(dictionary))
        # Atoms of zeros, which are never chosen, fill the last vector of lanes.
        padded = np.pad(dictionary, [(0, -len(dictionary) % panel_width(dictionary)), (0, 0)])
        self._columns, self._gram = np.ascontiguousarray(padded.T), padded @ padded.T
        self._norms, self._capacity = squared_norms(padded), min(dictionary.shape) + 1

    def __call__(self, X: Floats, alpha: float, *, is_local: bool = False) -> Sparse:
        """Code the rows with λ_k = alpha or, if local, alpha·‖d_k − x‖²."""
        X = X.astype(self._gram.dtype, copy=False)
        starts, size = np.zeros(len(X) + 1, np.intp), len(X) * self._capacity
        indices, values = np.empty(size, np.intp), np.empty(size, X.dtype)
        norms = squared_norms(X)
        precision = float(np.finfo(X.dtype).eps)
        slack = 16 * precision * np.sqrt(norms * np.float64(self._norms.max()))
        known = X @ self._columns, norms, slack, self._gram, self._norms
        _solve(
            *known,
            X.dtype.type(alpha),
            is_local,
            self._capacity,
            precision,
            starts,
            indices,
            values,
        )
        return Sparse(starts, indices[: starts[-1]].copy(), values[: starts[-1]].copy())


@kernel
def _solve(
    products: Floats,
    row_norms: Floats,
    slack: Floats,
    gram: Floats,
    atom_norms: Floats,
    alpha: float,
    is_local: bool,
    capacity: int,
    precision: float,
    starts: Ints,
    indices: Ints,
    values: Floats,
) -> None:
    atoms, width = len(gram), lanes.BYTES // gram.itemsize
    limits, margins = np.full(atoms, alpha), np.empty(atoms, gram.dtype)
    candidates, pulls = np.empty(atoms // width, np.intp), np.empty(atoms // width)
    active, code = np.empty(capacity, np.intp), np.empty(capacity)
    factor, work = np.empty((capacity, capacity)), np.empty((3, capacity))
    for row in range(len(products)):
        start, size, steps = products[row], 0, 0
        for atom in range(atoms if is_local else 0):
            limits[atom] = alpha * abs(
                atom_norms[atom] + row_norms[row] - start[atom] - start[atom]
            )
        # Rounding could make the steps go in a circle, among codes that are equally good.
        while steps < 20 * capacity + 100:
            _correlate(start, gram, active, code, size, margins)
            for atom in range(atoms):
                margins[atom] = limits[atom] - abs(margins[atom])
            for slot in range(size):
                margins[active[slot]] = np.inf
            count = 0
            for first in range(0, atoms, width):
                part = lanes.load(margins, first)
                least = lanes.smallest(part)
                candidates[count] = first + (
                    lanes.lowest_bit(lanes.at_most(part, least)) & (width - 1)
                )
                count += least < -slack[row]
            before, worthwhile = steps, np.float64(slack[row])
            while count:
                for index in range(count):
                    pulls[index] = start[candidates[index]]
                for slot in range(size):
                    near, amount = gram[active[slot]], code[slot]
                    for index in range(count):
                        pulls[index] -= amount * near[np.uint64(candidates[index])]
                kept, best, most, pull = 0, -1, worthwhile, 0.0
                for index in range(count):
                    excess = abs(pulls[index]) - limits[candidates[index]]
                    if excess > most:
                        best, most, pull = kept, excess, pulls[index]
                    candidates[kept] = candidates[index]
                    kept += excess > worthwhile
                if best < 0:
                    break
                atom, count = candidates[best], kept - 1
                candidates[best] = candidates[count]
                size = _admit(
                    atom, np.sign(pull), most, gram, active, code, size, factor, work, precision
                )
                # Much weaker candidates would mostly be pushed out again by atoms not yet seen.
                steps, worthwhile = steps + 1, max(worthwhile, _WEAKEST * most)
            if steps == before:
                break
        for slot in range(size):
            indices[starts[row] + slot], values[starts[row] + slot] = active[slot], code[slot]
        starts[row + 1] = starts[row] + size


@inlined
def _correlate(
    start: Floats, gram: Floats, active: Ints, code: Floats, size: int, out: Floats
) -> None:
    atoms, width = len(gram), lanes.BYTES // gram.itemsize
    for first in range(0, atoms, width):
        lanes.store(out, first, lanes.load(start, first))
    for slot in range(0, size, 2):
        other = min(slot + 1, size - 1)
        one, two = active[slot] * atoms, active[other] * atoms
        by_one, by_two = -code[slot], -code[other] * (other > slot)
        for first in range(0, atoms, width):
            total = lanes.add_scaled(lanes.load(out, first), by_one, lanes.load(gram, one + first))
            lanes.store(out, first, lanes.add_scaled(total, by_two, lanes.load(gram, two + first)))


@summing_kernel
def _admit(
    atom: int,
    sign: float,
    excess: float,
    gram: Floats,
    active: Ints,
    code: Floats,
    size: int,
    factor: Floats,
    work: Floats,
    precision: float,
) -> int:
    """Grow the atom until its excess correlation is gone, and return how many are then active.

    ``factor`` is the lower Cholesky factor of the active atoms' Gram matrix.
    """
    own, amount = gram[atom], 0.0
    below, shift = work[0], work[1]
    while True:
        bend = np.float64(own[atom])
        for slot in range(size):
            total, line = np.float64(own[active[slot]]), factor[slot]
            for earlier in range(slot):
                total -= line[earlier] * below[earlier]
            shift[slot] = below[slot] = total / line[slot]
            bend -= below[slot] ** 2
        for slot in range(size - 1, -1, -1):
            line = factor[slot]
            part = shift[slot] = shift[slot] / line[slot]
            for earlier in range(slot):
                shift[earlier] -= line[earlier] * part
        is_new = bend > 16 * precision * own[atom] and size + 1 < len(active)
        length, leaving = excess / bend if is_new else np.inf, -1
        for slot in range(size):
            rate = sign * shift[slot]
            if rate * code[slot] > 0 and abs(code[slot]) < length * abs(rate):
                length, leaving = code[slot] / rate, slot
        if length == np.inf:
            return size
        for slot in range(size):
            code[slot] -= length * sign * shift[slot]
        amount += length * sign
        if leaving < 0:
            for slot in range(size):
                factor[size, slot] = below[slot]
            factor[size, size], active[size], code[size] = np.sqrt(bend), atom, amount
            return size + 1
        excess -= length * max(bend, 0)
        _remove(leaving, active, code, size, factor)
        size -= 1


@inlined
def _remove(leaving: int, active: Ints, code: Floats, size: int, factor: Floats) -> None:
    """Drop an atom's row of the factor, and rotate what that leaves above the diagonal away."""
    for slot in range(leaving, size - 1):
        active[slot], code[slot] = active[slot + 1], code[slot + 1]
        for column in range(slot + 2):
            factor[slot, column] = factor[slot + 1, column]
    for slot in range(leaving, size - 1):
        left, right = factor[slot, slot], factor[slot, slot + 1]
        length = np.sqrt(left * left + right * right)
        cosine, sine = left / length, right / length
        for later in range(slot, size - 1):
            left, right = factor[later, slot], factor[later, slot + 1]
            factor[later, slot] = cosine * left + sine * right
            factor[later, slot + 1] = cosine * right - sine * left
