"""Coders that keep, for each atom, statistics of the descriptors near it.

With γ a descriptor's share in atom k, and sums over the n descriptors of a region:

- VLAD (Jégou et al., CVPR 2010): block k is Σγ(x − d_k).
- Super-vector (Zhou, Yu, Zhang and Huang, ECCV 2010): with p = Σγ/n, block k is
  [s·√p, Σγ(x − d_k)/(n√p)], or zeros if p = 0.
- Fisher vector (Perronnin et al., ECCV 2010): with a diagonal Gaussian mixture and z = (x −
μ_k)/σ_k,
  block k is [Σγz/(n√w_k), Σγ(z² − 1)/(n√(2w_k))].

Each formula says how to pool, so no other pooling applies. A lone vector is a region of one.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tellapart.clustering.components import Components
from tellapart.coding.coder import Coder
from tellapart.coding.quantisation import NearestCoder
from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_count, check_floats, check_number, check_positive
from tellapart.features.pooling import Pyramid
from tellapart.numerics.axes import spread_sample
from tellapart.numerics.compiled import kernel
from tellapart.numerics.panels import squared_norms

_LEAST_SHARE = 1e-6
"""A Fisher vector leaves out smaller responsibilities, which most are."""


class Aggregator(Coder):
    pooling = "own"
    normalisation = "root"

    def encode(self, X: Floats) -> Floats:
        alone = Pyramid(np.arange(len(X)), np.empty((0, len(X)), bool), np.ones(len(X), np.intp))
        return self._blocks(self._sums(X, alone), alone.counts).reshape(len(X), -1)

    def pooled(self, X: Floats, pyramid: Pyramid, pooling: str) -> Floats:
        sums = self._sums(X, pyramid)
        regions = pyramid.sums(sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])
        return self._blocks(regions, pyramid.counts.clip(1)).reshape(len(regions), -1)

    def _sums(self, X: Floats, pyramid: Pyramid) -> Floats:
        """Return (pieces, atoms, some width) of statistics that add up over descriptors."""
        raise NotImplementedError

    def _blocks(self, sums: Floats, counts: Ints) -> Floats:
        raise NotImplementedError


@dataclass(eq=False, repr=False, kw_only=True)
class Vlad(Aggregator, NearestCoder):
    atoms: int = 64

    normalisation = "intra"

    def length(self, features: int) -> int:
        return self.atoms * features

    def _sums(self, X: Floats, pyramid: Pyramid) -> Floats:
        """The last column holds Σγ."""
        sums = np.zeros((pyramid.members.shape[1], self.atoms, X.shape[1] + 1), X.dtype)
        nearest = self._cached_codebook.labels(X)
        _add_residuals(X, self.dictionary_, nearest, pyramid.pieces, sums)
        return sums

    def _blocks(self, sums: Floats, counts: Ints) -> Floats:
        return sums[:, :, :-1]


@dataclass(eq=False, repr=False, kw_only=True)
class SuperVectorCoder(Vlad):
    s: float = 0.1
    s_: float = field(init=False)

    normalisation = "l2"

    def check(self) -> None:
        super().check()
        check_number("s", self.s)

    def check_learned(self, features: int) -> None:
        super().check_learned(features)
        check_number("s_", self.s_)

    def length(self, features: int) -> int:
        return self.atoms * (features + 1)

    def _learn(self, X: Floats) -> None:
        super()._learn(X)
        self.s_ = self.s * float(np.sqrt(squared_norms(spread_sample(X, 10_000))).mean())

    def _blocks(self, sums: Floats, counts: Ints) -> Floats:
        count = counts[:, None, None].astype(sums.dtype)
        root = np.sqrt(sums[:, :, -1:] / count)
        return np.concatenate(
            [self.s_ * root, sums[:, :, :-1] / (count * np.where(root, root, 1))], axis=2
        )


@dataclass(eq=False, repr=False, kw_only=True)
class FisherCoder(Aggregator):
    atoms: int = 64
    floor: float = 1e-2
    rounds: int = 15
    weights_: Floats = field(init=False)
    variances_: Floats = field(init=False)

    def check(self) -> None:
        super().check()
        check_positive("floor", self.floor)
        check_count("rounds", self.rounds)

    def check_learned(self, features: int) -> None:
        super().check_learned(features)
        check_floats("weights_", self.weights_, self.atoms)
        self._cached_mixture.check(features)

    def length(self, features: int) -> int:
        return 2 * self.atoms * features

    @cached_property
    def _cached_mixture(self) -> Components:
        return Components(self.weights_, self.dictionary_, self.variances_)

    @cached_property
    def _cached_precisions(self) -> Floats:
        return np.ascontiguousarray(self.variances_**-0.5, self.dictionary_.dtype)

    def _learn(self, X: Floats) -> None:
        from tellapart.clustering.mixture import GaussianMixture

        floor = self.floor * (float(spread_sample(X, 10_000).var(axis=0).mean()) or 1)
        fitted = GaussianMixture(
            self.atoms,
            covariance="diagonal",
            reg_covar=floor,
            max_iter=self.rounds,
            random_state=self.random_state,
        ).fit(X)
        # An unused component would divide by next to nothing.
        self.weights_, self.variances_ = fitted.weights_.clip(_LEAST_SHARE), fitted.covariances_
        self.dictionary_ = fitted.means_.astype(X.dtype)

    def _sums(self, X: Floats, pyramid: Pyramid) -> Floats:
        sums = np.zeros((pyramid.members.shape[1], self.atoms, 2 * X.shape[1]), X.dtype)
        for at in self.runs(len(X)):
            joint = self._cached_mixture.log_joint(X[at])
            known = self.dictionary_, self._cached_precisions, pyramid.pieces[at]
            _add_gradients(X[at], joint, *known, sums)
        return sums

    def _blocks(self, sums: Floats, counts: Ints) -> Floats:
        scales = np.repeat(np.outer(self.weights_, [1, 2]) ** -0.5, sums.shape[2] // 2, axis=1)
        sums *= scales.astype(sums.dtype)
        sums /= counts[:, None, None].astype(sums.dtype)
        return sums


@kernel
def _add_residuals(
    X: Floats, dictionary: Floats, nearest: Ints, pieces: Ints, sums: Floats
) -> None:
    for row in range(len(X)):
        x, atom, out = X[row], dictionary[nearest[row]], sums[pieces[row], nearest[row]]
        for feature in range(len(x)):
            out[feature] += x[feature] - atom[feature]
        out[len(x)] += 1


@kernel
def _add_gradients(
    X: Floats, joint: Floats, means: Floats, precisions: Floats, pieces: Ints, sums: Floats
) -> None:
    """``joint`` is (n, atoms) of ln(weight × density)."""
    near, shares, one = (
        np.empty(len(means) + 1, np.intp),
        np.empty(len(means), X.dtype),
        X.dtype.type(1),
    )
    for row in range(len(X)):
        x, logs, count, total = X[row], joint[row], 0, 0.0
        highest = logs[0]
        for atom in range(len(logs)):
            highest = logs[atom] if logs[atom] > highest else highest
        least = highest + np.log(_LEAST_SHARE)
        for atom in range(len(logs)):
            near[count] = atom
            count += logs[atom] >= least
        for index in range(count):
            shares[index] = np.exp(logs[near[index]] - highest)
            total += shares[index]
        for index in range(count):
            share, mean, precision = (
                X.dtype.type(shares[index] / total),
                means[near[index]],
                precisions[near[index]],
            )
            first, second = sums[pieces[row], near[index]], sums[pieces[row], near[index], len(x) :]
            for feature in range(len(x)):
                z = (x[feature] - mean[feature]) * precision[feature]
                first[feature] += share * z
                second[feature] += share * (z * z - one)
