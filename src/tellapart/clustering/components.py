"""A fitted mixture of Gaussians, and the two steps of EM."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.core.checks import check_floats

_LEAST_EXPONENT = -60  # Smaller powers would turn into denormal numbers, which are slow.


class Statistics(NamedTuple):
    """Sums over rows of r, r·x and r·x² (or r·xᵀx), with x measured from some origin."""

    mass: Floats
    first: Floats
    second: Floats


@dataclass(frozen=True, eq=False)
class Components:
    """``covariances`` is (components, features) if diagonal, and else holds whole matrices."""

    weights: Floats
    means: Floats
    covariances: Floats

    @cached_property
    def origin(self) -> Floats:
        """Where the squares are measured from, so that they stay small."""
        return (self.weights @ self.means).astype(self.means.dtype)

    def expect(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the responsibilities (components, n), the log-densities (n,) and X's powers.

        The powers, which `gather` takes, are [x, x², 1] if diagonal and else [x, 1].
        """
        powers, (matrix, constants) = self._powers(X), self._terms
        joint = matrix @ powers.T
        if self.covariances.ndim == 3:
            whitened = joint.reshape(*self.means.shape, -1)
            joint = constants[:, None] - np.einsum("kdn,kdn->kn", whitened, whitened)
        highest = joint.max(axis=0)
        joint -= highest
        np.exp(np.maximum(joint, _LEAST_EXPONENT, out=joint), out=joint)
        sums = joint.sum(axis=0)
        joint *= 1 / sums
        return joint, highest + np.log(sums), powers

    def log_joint(self, X: Floats) -> Floats:
        """Return ln(weight × density) as (n, components), for diagonal covariances."""
        return self._powers(X) @ self._terms[0].T

    def gather(self, shares: Floats, powers: Floats) -> Statistics:
        """Return the sums, measured from `origin`, for responsibilities (components, n)."""
        features = self.means.shape[1]
        sums = (shares @ powers).astype(np.float64)
        if self.covariances.ndim == 2:
            return Statistics(sums[:, -1], sums[:, :features], sums[:, features:-1])
        second = np.empty(self.covariances.shape)
        for index, own in enumerate(shares):
            # Most rows belong to other components, and add less than rounding does.
            rows = np.flatnonzero(own > 1e-2 * np.finfo(own.dtype).eps * own.max())
            scaled = powers[rows, :features] * np.sqrt(own[rows, None])
            second[index] = scaled.T @ scaled
        return Statistics(sums[:, -1], sums[:, :features], second)

    def maximise(self, sums: Statistics, floor: float) -> "Components":
        """Return the components that explain the sums best; ``floor`` adds to each variance."""
        mass = sums.mass + 10 * np.finfo(np.float64).eps
        shifts = sums.first / mass[:, None]
        if self.covariances.ndim == 2:
            covariances = (sums.second / mass[:, None] - shifts**2).clip(min=0) + floor
        else:
            covariances = sums.second / mass[:, None, None] - shifts[:, :, None] * shifts[:, None]
            covariances += floor * np.eye(shifts.shape[1])
        means = (self.origin + shifts).astype(self.means.dtype)
        return Components(mass / mass.sum(), means, covariances)

    def check(self, features: int) -> None:
        count = max(1, len(self.weights))
        check_floats("weights", self.weights, count)
        check_floats("means", self.means, count, features)
        check_floats("covariances", self.covariances, count, features)
        if min(self.weights.min(), self.covariances.min()) <= 0:
            raise ValueError("a weight or a variance is not positive")

    def _powers(self, X: Floats) -> Floats:
        features, is_diagonal = X.shape[1], self.covariances.ndim == 2
        powers = np.ones((len(X), (1 + is_diagonal) * features + 1), self.means.dtype)
        np.subtract(X, self.origin, out=powers[:, :features])
        if is_diagonal:
            np.square(powers[:, :features], out=powers[:, features:-1])
        return powers

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        means, kind = (self.means - self.origin).astype(np.float64), self.means.dtype
        constants = np.log(self.weights) - means.shape[1] * np.log(2 * np.pi) / 2
        if self.covariances.ndim == 2:
            precisions = 1 / self.covariances
            constants += (np.log(precisions) - means**2 * precisions).sum(axis=1) / 2
            matrix = np.column_stack([means * precisions, -precisions / 2, constants])
        else:
            whitening = np.linalg.inv(np.linalg.cholesky(self.covariances))
            constants += np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
            matrix = np.concatenate([whitening, -whitening @ means[:, :, None]], axis=2) / 2**0.5
        return matrix.reshape(-1, matrix.shape[-1]).astype(kind), constants.astype(kind)
