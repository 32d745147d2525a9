"""Fitting every fold at a falling sequence of penalties, each from its last solution."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tellapart.classifiers.base import Folds
from tellapart.classifiers.design import Design, Penalty
from tellapart.classifiers.full_batch import FullBatch
from tellapart.core.arrays import Floats

_PATIENCE = 2
_LEAST_GAIN = 0.01


def walk(
    solver: FullBatch,
    folds: Folds,
    weights: Floats,
    penalty: Callable[[float], Penalty],
    alphas: Sequence[float] | None,
    tol: float,
) -> Iterator[tuple[float, Floats, Floats]]:
    """Yield each alpha with its held-out scores and the mean of the folds' parameters.

    Without ``alphas`` it takes a range that suits the data, and ends once weaker penalties, which
    cost the most, stop helping.
    """
    shares = np.zeros((2, len(folds.splits), len(weights)))
    for number, split in enumerate(folds.splits):
        for side, rows in enumerate(split):
            shares[side, number] = np.bincount(rows, weights[rows], len(weights))
    training, held_out = shares / shares.sum(axis=2, keepdims=True).clip(min=1e-300)
    truth = np.concatenate([folds.truth[rows] for _, rows in folds.splits])
    thetas = [solver.zeros()] * len(folds.splits)
    losses: list[float] = []
    most_right = misses = 0
    for alpha in _usual(solver.design, penalty(1)) if alphas is None else sorted(alphas)[::-1]:
        thetas = [found.point for found in solver.solve(training, penalty(alpha), thetas, tol)]
        pairs = zip(folds.splits, thetas, strict=True)
        scores = np.concatenate([solver.design.rows[rows] @ theta.T for (_, rows), theta in pairs])
        yield alpha, scores, np.mean(thetas, axis=0)
        if alphas is None:
            loss = float(solver.mean_losses(held_out, thetas).mean())
            right = int((scores.argmax(axis=1) == truth).sum())
            has_begun = any(theta[:, :-1].any() for theta in thetas)  # L1 starts at all zeros.
            least = min(losses, default=np.inf)
            is_gain = not losses or least - loss > _LEAST_GAIN * (losses[0] - least)
            misses = misses + 1 if has_begun and not is_gain and right <= most_right else 0
            losses.append(loss)
            most_right = max(right, most_right)
            if misses == _PATIENCE:
                return


def _usual(design: Design, unit: Penalty) -> list[float]:
    if unit.l1:
        alphas = np.sqrt(design.variances.mean() or 1) * np.geomspace(1e-1, 1e-5, 9)
    else:
        alphas = design.total_variance * np.geomspace(1e-1, 1e-8, 15)
    return [float(f"{alpha:.2g}") for alpha in alphas]
