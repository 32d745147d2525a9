"""Judging held-out scores as a model would use them: calibrated, and turned into labels."""

from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Bools, Floats
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.held_out import HeldOut, class_shares
from tellapart.evaluation.selection import chance_when_picking, squared_errors
from tellapart.numerics.axes import spread_sample
from tellapart.search.labelled import Labelled

_ROWS_TO_CALIBRATE = 2000


class Marks(NamedTuple):
    """For each row: 1 if it is right, and its Brier score.

    For a metric that ranks, also each row's ``value`` in it and the loss that follows that.
    """

    calibration: Calibration
    right: Floats
    brier: Floats
    value: Floats | None
    ranked: Floats | None


class Judge:
    """Scores are those of the plan's judged rows."""

    def __init__(self, labelled: Labelled) -> None:
        self.labelled, self.rows = labelled, labelled.plan.judged
        self.truth, self.groups = labelled.truth[self.rows], labelled.plan.groups[self.rows]
        self._priors = class_shares(labelled.truth, len(labelled.classes))
        self.decision = Decision(labelled.metric.gains(self._priors))

    @property
    def gains(self) -> Floats:
        """What each row's being right is worth."""
        return self.decision.gains[self.truth]

    def held_out(self, scores: Floats) -> HeldOut:
        return HeldOut(self.labelled.plan.origin, scores, self.truth, self.groups)

    def own(self, values: Floats, rows: Bools) -> Floats:
        """Return this judge's share of the ``values`` of more ``rows``."""
        return values[self.rows[rows]]

    def __call__(self, scores: Floats) -> Marks:
        metric, truth = self.labelled.metric, self.truth
        some = spread_sample(np.arange(len(truth)), _ROWS_TO_CALIBRATE)
        calibration = Calibration.fit(self.held_out(scores).part(some), self._priors)
        probabilities, value, ranked = calibration(scores), None, None
        if metric.ranks and len(truth):
            value, ranked = metric.row_scores(probabilities, truth)
            ranked = ranked * metric.row_weights(truth) * len(truth)
        right = (self.decision(probabilities) == truth) * 1.0
        return Marks(
            calibration, right, squared_errors(probabilities[None], truth)[0], value, ranked
        )

    def fair(self, values: list[Floats], losses: list[Floats], rng: np.random.Generator) -> Floats:
        """Return each row's value for the candidate of least loss, had the row had no say."""
        if not len(self.truth):
            return np.empty(0)
        return chance_when_picking(np.array(values), np.array(losses), self.groups, rng)

    def optimism(
        self, marks: list[Marks], losses: list[Floats], winner: int, rng: np.random.Generator
    ) -> float:
        """Return what picking the ``winner`` gains in a metric that ranks."""
        if not (values := [one.value for one in marks if one.value is not None]):
            return 0.0
        gained = values[winner] - self.fair(values, losses, rng)
        return max(0.0, float(gained @ self.labelled.metric.row_weights(self.truth)))
