"""Vector quantisation against k-means centres d, at distances z_k = ‖x − d_k‖.

Hard codes are one-hot at the nearest centre; tree codes at the leaf of a k-means tree. Soft codes
are ∝ exp(−βz²) over the nearest few, summing to 1 (van Gemert et al. 2008; Liu et al. 2011).
Triangle codes are max(0, mean z − z_k) (Coates, Lee and Ng 2011).
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tellapart.clustering.descent import CentreTree
from tellapart.coding.coder import Coder
from tellapart.coding.codes import Codes, Sparse
from tellapart.core.arrays import Floats
from tellapart.core.checks import check_choice, check_count, check_floats, check_positive
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.codebook import Codebook
from tellapart.numerics.compiled import summing_kernel
from tellapart.numerics.panels import squared_norms

_MOST_BRANCHES = 16


@dataclass(eq=False, repr=False, kw_only=True)
class NearestCoder(Coder):
    """A coder that starts from the nearest atoms."""

    @cached_property
    def _cached_codebook(self) -> Codebook:
        return Codebook(self.dictionary_)


@dataclass(eq=False, repr=False, kw_only=True)
class Quantiser(NearestCoder):
    assignment: str = "hard"
    neighbours: int = 5
    beta: float | None = None
    beta_: float = field(init=False)
    tree_: CentreTree | None = field(init=False)

    pooling = "mean"

    def check(self) -> None:
        super().check()
        check_choice("assignment", self.assignment, ("hard", "soft", "triangle", "tree"))
        check_count("neighbours", self.neighbours)
        check_count("atoms", self.atoms, 2 if self.assignment == "tree" else 1)
        if self.beta is not None:
            check_positive("beta", self.beta)

    def check_learned(self, features: int) -> None:
        super().check_learned(features)
        check_positive("beta_", self.beta_)
        if self.tree_ is not None:
            CentreTree.check(self.tree_, features)
            check_floats(
                "leaves",
                self.dictionary_[: len(self.tree_.leaves)],
                len(self.tree_.leaves),
                features,
            )

    def encode(self, X: Floats) -> Codes:
        if self.tree_ is not None:
            return Sparse.of_table(self.tree_(X)[:, None], np.ones((len(X), 1), X.dtype))
        if self.assignment == "triangle":
            origin, scaled, norms = self._cached_terms
            centred = X - origin
            codes = centred @ scaled
            _triangles(codes, squared_norms(centred), norms)
            return codes
        count = min(self.neighbours, self.atoms) if self.assignment == "soft" else 1
        squares, indices = self._cached_codebook.nearest(X, count)
        shares = np.exp(-self.beta_ * (squares - squares[:, :1]))
        return Sparse.of_table(
            indices, (shares / shares.sum(axis=1, keepdims=True)).astype(X.dtype)
        )

    @cached_property
    def _cached_terms(self) -> tuple[Floats, Floats, Floats]:
        origin = self.dictionary_.mean(axis=0)
        centred = self.dictionary_ - origin
        return origin, np.ascontiguousarray(-2 * centred.T), squared_norms(centred)

    def _learn(self, X: Floats) -> None:
        # The usual β of 10 is for descriptors of unit length.
        self.beta_ = self.beta or 10 / (float(squared_norms(spread_sample(X, 10_000)).mean()) or 1)
        self.tree_ = self._tree(X) if self.assignment == "tree" else None
        if self.assignment == "triangle":
            # From the middle, centres spread along common directions. k-means++ would spend a tenth
            # of them on outliers, which few descriptors come near.
            sample, random = spread_sample(X, 10_000), np.random.default_rng(self.random_state)
            noise = random.normal(
                0, 0.1 * sample.var(axis=0).mean() ** 0.5, (self.atoms, X.shape[1])
            )
            self.dictionary_ = self._centres(X, sample.mean(axis=0) + noise)
        elif self.tree_ is None:
            self.dictionary_ = self._centres(X)
        else:
            leaves = self.tree_.centres[self.tree_.leaves]
            self.dictionary_ = np.pad(leaves, [(0, self.atoms - len(leaves)), (0, 0)])

    def _tree(self, X: Floats) -> CentreTree:
        """Return the fullest tree of at most ``atoms`` leaves that is not needlessly deep."""
        from tellapart.clustering.tree import HierarchicalKMeans

        least = math.ceil(math.log(self.atoms, _MOST_BRANCHES) - 1e-9)
        shapes = [
            (int(self.atoms ** (1 / depth) + 1e-9), depth) for depth in range(least, least + 3)
        ]
        branching, depth = max(shapes, key=lambda shape: shape[0] ** shape[1])
        options = {"max_iter": 25, "random_state": self.random_state}
        return HierarchicalKMeans(branching, depth, **options).fit(X).tree_


@summing_kernel
def _triangles(products: Floats, row_norms: Floats, atom_norms: Floats) -> None:
    """Turn −2x·d into the codes, in place."""
    zero = np.float32(0)
    for row in range(len(products)):
        code, total = products[row], row_norms[row] * zero
        for atom in range(len(code)):
            square = code[atom] + atom_norms[atom] + row_norms[row]
            code[atom] = np.sqrt(square if square > 0 else zero)
            total += code[atom]
        mean = total / np.float32(len(code))
        for atom in range(len(code)):
            code[atom] = mean - code[atom] if mean > code[atom] else zero
