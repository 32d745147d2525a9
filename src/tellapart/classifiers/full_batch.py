"""The linear classifier's full-batch solver. It fits several weightings of the rows at once."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tellapart.classifiers.design import Design, Penalty
from tellapart.classifiers.losses import LOSSES, Loss, hinge, indicators
from tellapart.core.arrays import Array, Floats
from tellapart.core.threads import map_blocks, serial_blas
from tellapart.numerics.lbfgs import Evaluation, Solution, minimise

_VALUES_AT_ONCE = 1_000_000
_SCORES_AT_ONCE = 100_000


class FullBatch:
    """Minimises Σ share·loss + penalty for each row of ``shares`` (problems, n), which sums to 1.

    A fold is a problem in which the held-out rows have no share. The folds' scores are then one
    wide matrix product, which is far faster than a narrow one for each.
    """

    def __init__(
        self, design: Design, labels: Array, class_count: int, loss: str, max_iter: int
    ) -> None:
        self.design, self._labels, self._class_count = design, labels, class_count
        self._loss, self._max_iter = loss, max_iter

    def zeros(self) -> Floats:
        return np.zeros((self._class_count, self.design.rows.shape[1]), self.design.rows.dtype)

    def solve(
        self, shares: Floats, penalty: Penalty, starts: Sequence[Floats], tol: float
    ) -> list[Solution]:
        """Return each problem's solution. The plain hinge is approached through rounded ones."""
        stages: list[Loss] = [LOSSES[self._loss]]
        if self._loss == "hinge":
            finest = min(max(100 * tol, 1e-6), 0.1)
            roundings = np.geomspace(1, finest, 1 + round(-np.log10(finest)))
            stages = [partial(hinge, rounding=float(rounding)) for rounding in roundings]
        solutions = [Solution(start, 0, True) for start in starts]
        with serial_blas():
            for loss in stages:
                found = self._in_step(loss, shares, penalty, [s.point for s in solutions], tol)
                solutions = [
                    new._replace(steps=new.steps + old.steps)
                    for old, new in zip(solutions, found, strict=True)
                ]
        return solutions

    def mean_losses(self, shares: Floats, thetas: Sequence[Floats]) -> Floats:
        return self._pass(LOSSES[self._loss], shares, np.stack(thetas))[0]

    def _in_step(
        self, loss: Loss, shares: Floats, penalty: Penalty, starts: Sequence[Floats], tol: float
    ) -> list[Solution]:
        l1 = None
        if penalty.l1:
            l1 = np.full_like(starts[0], penalty.l1)
            l1[:, -1] = 0
        solvers = [minimise(start, l1, tol, self._max_iter) for start in starts]
        asked = {problem: next(solver) for problem, solver in enumerate(solvers)}
        solutions = {}
        while asked:
            problems, thetas = list(asked), np.stack(list(asked.values()))
            results = zip(
                problems, thetas, *self._pass(loss, shares[problems], thetas), strict=True
            )
            for problem, theta, value, gradient, bends in results:
                gradient[:, :-1] += 2 * penalty.l2 * theta[:, :-1]
                # A class may lose all of its bend, as when no margin is near the hinge.
                bends = (bends + bends.mean() / 10 + 1e-6).astype(theta.dtype)
                precondition = partial(self.design.precondition, bends=bends, l2=penalty.l2)
                value += Penalty(0, penalty.l2)(theta)
                try:
                    asked[problem] = solvers[problem].send(
                        Evaluation(value, gradient, precondition)
                    )
                except StopIteration as end:
                    solutions[problem] = end.value
                    del asked[problem]
        return [solutions[problem] for problem in range(len(starts))]

    def _pass(self, loss: Loss, shares: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each problem's mean loss, its gradient, and each class's mean bend."""
        rows = self.design.rows
        flat = thetas.reshape(-1, rows.shape[1])

        def block(at: slice) -> tuple[Floats, Floats, Floats]:
            scores = np.ascontiguousarray((rows[at] @ flat.T).T).reshape(*thetas.shape[:2], -1)
            targets = indicators(self._labels[at], self._class_count, rows.dtype)
            own = shares[:, None, at].astype(rows.dtype)
            with np.errstate(over="ignore", invalid="ignore"):  # A wild step is cut back anyway.
                losses, slopes, bends = loss(scores, targets)
                slopes *= own
                return (
                    np.einsum("pn,pn->p", losses, shares[:, at], dtype=np.float64),
                    (slopes.reshape(len(flat), -1) @ rows[at]).reshape(thetas.shape),
                    np.einsum("pcn,pn->pc", bends, own[:, 0]),
                )

        most = max(256, min(_VALUES_AT_ONCE // rows.shape[1], _SCORES_AT_ONCE // len(flat)))
        parts = map_blocks(block, len(rows), most)
        totals = next(parts)
        for part in parts:
            for total, term in zip(totals, part, strict=True):
                total += term
        return totals
