"""One logistic unit for each label, fitted together by binary cross-entropy."""

import numpy as np
from scipy.special import expit

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.threads import map_blocks
from tellapart.numerics.lbfgs import Evaluation, minimise

_BLOCK, _TOLERANCE, _MOST_STEPS = 2048, 1e-3, 200
_USUAL_CURVATURE = 0.03


def fit_sigmoids(
    features: Floats, targets: Bools, rows: Ints, penalty: float, start: Floats | None = None
) -> Floats:
    """Minimise the summed cross-entropy of those ``rows`` plus ½·penalty·‖W‖².

    Return W (features, labels) with the biases as a last row. It is quick where the features are
    uncorrelated, as principal components are. The biases have a hundredth of the penalty, which
    keeps that of a label without examples finite.
    """
    penalties = np.append(np.full(features.shape[1], penalty), penalty / 100)[:, None]
    squares = np.append(np.square(features[rows[:_BLOCK]], dtype=np.float32).mean(axis=0), 1)
    curvature = (_USUAL_CURVATURE * len(rows) * squares[:, None] + penalties).astype(np.float32)

    def evaluate(point: Floats) -> Evaluation:
        def block(at: slice) -> tuple[float, Floats]:
            x, y = features[rows[at]].astype(np.float32, copy=False), targets[rows[at]]
            logits = x @ point[:-1] + point[-1]
            slopes = expit(logits) - y
            loss = np.logaddexp(0, np.where(y, -logits, logits)).sum(dtype=np.float64)
            return loss, np.vstack([x.T @ slopes, slopes.sum(axis=0)])

        gradient = (penalties * point).astype(np.float32)
        value = float(np.vdot(gradient, point)) / 2
        for loss, part in map_blocks(block, len(rows), _BLOCK):
            value, gradient = value + loss, gradient + part
        return Evaluation(value, gradient, lambda slope: slope / curvature)

    if start is None:
        start = np.zeros((features.shape[1] + 1, targets.shape[1]), np.float32)
    solver = minimise(start, None, _TOLERANCE, _MOST_STEPS)
    try:
        point = next(solver)
        while True:
            point = solver.send(evaluate(point))
    except StopIteration as end:
        return end.value.point
