"""Locality-constrained linear coding in its usual, approximated form (Wang et al., CVPR 2010).

With B the nearest few atoms, Z = B − x and G = ZZᵀ, the weights solve (G + ridge·tr(G)·I)w = 1 and
are divided by their sum. They can be negative. If x equals all of B, they are even.
"""

from dataclasses import dataclass

import numpy as np

from tellapart.coding.codes import Sparse
from tellapart.coding.quantisation import NearestCoder
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_number
from tellapart.numerics.compiled import summing_kernel


@dataclass(eq=False, repr=False, kw_only=True)
class LinearCoder(NearestCoder):
    neighbours: int = 5
    ridge: float = 1e-4

    def check(self) -> None:
        super().check()
        check_count("neighbours", self.neighbours)
        check_number("ridge", self.ridge, 1e-6)

    def encode(self, X: Floats) -> Sparse:
        _, indices = self._cached_codebook.nearest(X, min(self.neighbours, self.atoms))
        weights = np.empty(indices.shape, X.dtype)
        _weights(X, self.dictionary_, indices, float(self.ridge), weights)
        return Sparse.of_table(indices, weights)


@summing_kernel
def _weights(X: Floats, dictionary: Floats, indices: Ints, ridge: float, out: Floats) -> None:
    count, features = indices.shape[1], X.shape[1]
    gaps, system, w = (
        np.empty((count, features), X.dtype),
        np.empty((count, count)),
        np.empty(count),
    )
    for row in range(len(X)):
        trace = 0.0
        for i in range(count):
            atom, gap = dictionary[indices[row, i]], gaps[i]
            for feature in range(features):
                gap[feature] = atom[feature] - X[row, feature]
            for j in range(i + 1):
                total = X.dtype.type(0)
                for feature in range(features):
                    total += gap[feature] * gaps[j, feature]
                system[i, j] = total
            trace += system[i, i]
        # Cholesky's factor takes the system's place, and the forward solve goes along with it.
        for i in range(count):
            for j in range(i + 1):
                rest = system[i, j] / (trace if trace else 1)
                for k in range(j):
                    rest -= system[i, k] * system[j, k]
                system[i, j] = np.sqrt(max(rest, 0) + ridge) if i == j else rest / system[j, j]
            w[i] = 1
            for k in range(i):
                w[i] -= system[i, k] * w[k]
            w[i] /= system[i, i]
        mass = 0.0
        for i in range(count - 1, -1, -1):
            for k in range(i + 1, count):
                w[i] -= system[k, i] * w[k]
            w[i] /= system[i, i]
            mass += w[i]
        for i in range(count):
            out[row, i] = w[i] / mass
