"""The usual normalisations of pooled codes."""

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.numerics.compiled import summing_kernel

NORMALISATIONS = ("none", "l1", "l2", "root", "intra")


def normalised(pooled: Floats, how: str, atoms: int) -> Floats:
    """Return one vector from (regions, length). Zeros stay zeros.

    "l1" and "l2" scale the whole. "root" takes signed square roots, gives each region unit length,
    and then the whole. "intra" does the same, but first gives each atom's block unit length.
    """
    vector = pooled.flatten()
    if how == "l1":
        vector /= np.abs(vector).sum() or 1
    elif how != "none":
        parts = {"l2": 0, "root": len(pooled), "intra": len(pooled) * atoms}[how]
        _normalise(vector, parts, len(pooled))
    return vector


@summing_kernel
def _normalise(vector: Floats, parts: int, regions: int) -> None:
    if parts:
        for at in range(len(vector)):
            vector[at] = np.copysign(np.sqrt(abs(vector[at])), vector[at])
        _to_unit(vector, parts)
        _to_unit(vector, regions)
    _to_unit(vector, 1)


@summing_kernel
def _to_unit(vector: Floats, parts: int) -> None:
    for part in vector.reshape(parts, -1):
        squares = 0.0
        for at in range(len(part)):
            squares += np.float64(part[at]) ** 2
        scale = vector.dtype.type(1 / np.sqrt(squares) if squares > 1e-60 else 0)
        for at in range(len(part)):
            part[at] *= scale
