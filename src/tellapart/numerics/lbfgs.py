"""Preconditioned L-BFGS (Nocedal 1980), with OWL-QN's steps for an L1 term (Andrew and Gao 2007).

The solver is a generator: it yields the point to evaluate and is sent the result. One pass over the
data can so serve the solvers of several folds.
"""

from collections import deque
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats

_MEMORY = 20
_HALVINGS = 30
_PATIENCE = 5


class Evaluation(NamedTuple):
    """The smooth part's value and gradient, and a rough inverse of its Hessian."""

    value: float
    gradient: Floats
    precondition: Callable[[Floats], Floats]


class Solution(NamedTuple):
    point: Floats
    steps: int
    has_converged: bool


Solver = Generator[Floats, Evaluation, Solution]


def minimise(start: Floats, l1: Floats | None, tolerance: float, most_steps: int) -> Solver:
    """Minimise f(x) + Σ l1·|x|, until five steps gain less than ``tolerance`` of the value."""

    def with_l1(value: float, point: Floats) -> float:
        return value if l1 is None else value + float((l1 * np.abs(point)).sum(dtype=np.float64))

    point, here = start, (yield start)
    value, precision = with_l1(here.value, point), float(np.finfo(point.dtype).eps)
    gains: deque[float] = deque(maxlen=_PATIENCE)
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    for step in range(1, most_steps + 1):
        slope = here.gradient if l1 is None else _steepest(point, here.gradient, l1)
        free = None if l1 is None else (point != 0) | (slope != 0)
        direction = -_solve(slope, history, here.precondition, free)
        if l1 is not None:
            orthant = np.where(point != 0, np.sign(point), -np.sign(slope))
        length = 1.0
        for _ in range(_HALVINGS):
            trial = point + length * direction
            if l1 is not None:
                trial[(trial * orthant < 0) & (l1 > 0)] = 0
            expected = float(np.vdot(slope, trial - point))
            if abs(expected) <= precision**1.5 * value:
                return Solution(point, step, True)
            if expected < 0:
                there = yield trial
                change = with_l1(there.value, trial) - value
                if max(abs(change), -expected) < 100 * precision * value:
                    # Rounding hides so small a change in the values, but not in the slopes.
                    change = (
                        expected + float(np.vdot(there.gradient - here.gradient, trial - point)) / 2
                    )
                if change <= 1e-4 * expected:
                    break
                # The least point of the parabola through what is known, within safe bounds.
                length *= float(np.fmax(0.1, np.fmin(0.5, expected / (2 * (expected - change)))))
            else:
                length /= 2
        else:
            return Solution(point, step, True)  # Rounding hides any further gain.
        moved, turned = trial - point, there.gradient - here.gradient
        if (bend := float(np.vdot(moved, turned))) > 0:
            history.append((moved, turned, bend))
        point, here = trial, there
        value = with_l1(here.value, point)
        gains.append(-change)
        if step >= _PATIENCE and sum(gains) <= tolerance * value:
            return Solution(point, step, True)
    return Solution(point, most_steps, False)


def _steepest(point: Floats, gradient: Floats, l1: Floats) -> Floats:
    """Return the subgradient of least length."""
    at_zero = np.sign(gradient) * (np.abs(gradient) - l1).clip(min=0)
    return np.where(point != 0, gradient + l1 * np.sign(point), at_zero)


def _solve(
    slope: Floats,
    history: deque[tuple[Floats, Floats, float]],
    precondition: Callable[[Floats], Floats],
    free: np.ndarray | None,
) -> Floats:
    """Apply the inverse Hessian that the past steps imply, within the ``free`` coordinates."""
    pairs = list(history)
    if free is not None:
        pairs = [(moved * free, turned * free, 0.0) for moved, turned, _ in pairs]
        pairs = [(moved, turned, float(np.vdot(moved, turned))) for moved, turned, _ in pairs]
        pairs = [pair for pair in pairs if pair[2] > 0]
    result, shares = slope.copy(), []
    for moved, turned, bend in reversed(pairs):
        shares.append(float(np.vdot(moved, result)) / bend)
        result -= shares[-1] * turned
    result = precondition(result)
    if pairs:
        _, turned, bend = pairs[-1]
        result *= bend / (float(np.vdot(turned, precondition(turned))) or bend)
    for (moved, turned, bend), share in zip(pairs, reversed(shares), strict=True):
        result += (share - float(np.vdot(turned, result)) / bend) * moved
    return result if free is None else result * free
