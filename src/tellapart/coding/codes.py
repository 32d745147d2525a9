"""Codes, dense or sparse, and adding them into the pieces of a pyramid."""

from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.numerics.compiled import kernel


class Sparse(NamedTuple):
    """Row i has ``values[starts[i]:starts[i + 1]]`` at the same ``indices``, and else zeros."""

    starts: Ints
    indices: Ints
    values: Floats

    @classmethod
    def of_table(cls, indices: Ints, values: Floats) -> "Sparse":
        """Take equally many entries for each row."""
        return cls(np.arange(len(indices) + 1) * indices.shape[1], indices.ravel(), values.ravel())


Codes = Floats | Sparse


def add_codes(codes: Codes, pieces: Ints, out: Floats, *, by_max: bool = False) -> None:
    """Add each row's code to ``out[piece]``, or keep there the largest magnitude."""
    if isinstance(codes, Sparse):
        _add_sparse(*codes, pieces, by_max, out)
    else:
        _add_dense(np.ascontiguousarray(codes, out.dtype), pieces, by_max, out)


@kernel
def _add_sparse(
    starts: Ints, indices: Ints, values: Floats, pieces: Ints, by_max: bool, out: Floats
) -> None:
    for row in range(len(pieces)):
        piece = out[pieces[row]]
        for entry in range(starts[row], starts[row + 1]):
            at, value = indices[entry], values[entry]
            piece[at] = max(piece[at], abs(value)) if by_max else piece[at] + value


@kernel
def _add_dense(codes: Floats, pieces: Ints, by_max: bool, out: Floats) -> None:
    for row in range(len(pieces)):
        piece, code = out[pieces[row]], codes[row]
        if by_max:
            for at in range(len(code)):
                piece[at] = piece[at] if piece[at] > abs(code[at]) else abs(code[at])
        else:
            for at in range(len(code)):
                piece[at] += code[at]
