"""Mini-batch gradient descent with momentum, for the linear classifier.

A step is v ← μv + g and θ ← θ − ηv on the loss alone. The penalty then acts in closed form,
W ← soft(W, η′·l1)/(1 + 2η′·l2), which gives exact zeros; η′ = η/(1 − μ) is the step that a steady
gradient reaches.
"""

import math
from typing import NamedTuple

import numpy as np

from tellapart.classifiers.design import Penalty, Scaling
from tellapart.classifiers.losses import LOSSES, indicators
from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.errors import TellapartError
from tellapart.core.threads import serial_blas
from tellapart.numerics.axes import leading_axes, spread_sample

_DIVERGED_AT = 100
"""Times the loss of zero weights. Some losses have bounded slopes, and so never overflow."""


class Descent(NamedTuple):
    """Where the descent stands."""

    theta: Floats
    velocity: Floats
    steps: int = 0


class MiniBatch(NamedTuple):
    """The settings of a descent. ``planned_steps`` is None when the end is not known."""

    loss: str
    penalty: Penalty
    rate: float
    momentum: float
    batch_size: int
    decays: bool
    planned_steps: int | None

    def rate_at(self, step: int) -> float:
        if not self.decays:
            return self.rate
        if self.planned_steps is None:
            return self.rate / math.sqrt(1 + step / 100)
        return self.rate * (1 + math.cos(math.pi * step / self.planned_steps)) / 2

    def epoch(
        self,
        start: Descent,
        X: Array,
        labels: Array,
        weights: Floats,
        scaling: Scaling,
        order: Ints,
    ) -> tuple[Descent, float]:
        """Pass over the rows in that order; return the new state and the mean loss on the way."""
        theta, velocity, steps = start.theta.copy(), start.velocity.copy(), start.steps
        loss, total, at_zero = LOSSES[self.loss], 0.0, loss_at_zero(self.loss, len(theta))
        shares = (weights / weights.mean()).astype(theta.dtype)
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, len(order), self.batch_size):
                batch = order[first : first + self.batch_size]
                rows = scaling(X[batch], theta.dtype.type)
                targets = indicators(labels[batch], len(theta), theta.dtype)
                losses, slopes, _ = loss(theta @ rows.T, targets)
                total += float(losses @ shares[batch])
                if not total <= _DIVERGED_AT * at_zero * len(order):
                    raise self.divergence()
                velocity *= self.momentum
                velocity += (slopes * (shares[batch] / len(batch))) @ rows
                rate = self.rate_at(steps)
                theta -= rate * velocity
                self._shrink(theta[:, :-1], rate / (1 - self.momentum))
                steps += 1
        if not np.isfinite(theta).all():
            raise self.divergence()
        return Descent(theta, velocity, steps), total / len(order)

    def divergence(self) -> TellapartError:
        return TellapartError(
            f"Gradient descent diverged: the learning_rate of {self.rate:g} is too large for this "
            "data. Lower it, or leave it unset."
        )

    def _shrink(self, weights: Floats, rate: float) -> None:
        if limit := rate * self.penalty.l1:
            weights -= weights.clip(-limit, limit)
        weights /= 1 + 2 * rate * self.penalty.l2


def loss_at_zero(loss: str, class_count: int) -> float:
    return float(LOSSES[loss](np.zeros((class_count, 1)), np.eye(class_count, 1))[0][0])


def safe_rate(loss: str, class_count: int, X: Array, scaling: Scaling, batch_size: int) -> float:
    """Return a rate at which plain descent is stable: one over the curvature that a batch meets."""
    rows = scaling(spread_sample(X, 1024), np.float64)
    _, squares = leading_axes(rows, 4)
    stretch = (squares[0] + np.square(rows).sum() / min(batch_size, len(X))) / len(rows)
    bends = {"softmax": 0.25, "binary_cross_entropy": 0.25, "one_vs_rest": 2, "hinge": 1}
    return float(1 / (stretch * bends.get(loss, class_count)))
