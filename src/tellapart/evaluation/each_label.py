"""Probabilities and decisions where an image may have any number of labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Bools, Floats
from tellapart.core.checks import check_floats
from tellapart.evaluation.calibration import Calibration
from tellapart.evaluation.decision import Decision
from tellapart.evaluation.roc import Roc

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

_LOWEST, _HIGHEST = 0.15, 0.5


class EachLabel(Calibration):
    """Gives each label a probability of its own: the logistic function of its score."""

    def __call__(self, scores: Floats) -> Floats:
        return np.exp(-np.logaddexp(0, -self.logits(scores.astype(np.float64))))

    def add_to(self, builder: "GraphBuilder", scores: str) -> str:
        op = builder.op
        return op("Sigmoid", op("Add", op("Mul", scores, self.sharpness), self.offsets))


@dataclass(frozen=True)
class Thresholds(Decision):
    """An image gets each label whose probability reaches its entry in ``set_floors``."""

    @classmethod
    def fit(cls, probabilities: Floats, targets: Bools) -> "Thresholds":
        """Aim at each label's best F1, from held-out probabilities.

        With calibrated ones, that is had at half its own value (Lipton et al., ECML 2014), which
        varies far less between samples than the place of the peak does.
        """
        floors = np.full(targets.shape[1], _HIGHEST)
        for label in np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0)):
            roc = Roc.of(targets[:, label], probabilities[:, label])
            floors[label] = (roc.hits / (roc.hits + roc.false_alarms + roc.hits[-1])).max()
        return cls(np.ones(len(floors)), set_floors=floors.clip(_LOWEST, _HIGHEST))

    def check(self, classes: int) -> None:
        super().check(classes)
        check_floats("the thresholds", self.set_floors, classes)

    def add_to(self, builder: "GraphBuilder", probabilities: str) -> str:
        """Add the most probable label that applies, which is −1 where none does."""
        op = builder.op
        applies = op("GreaterOrEqual", probabilities, self.set_floors)
        merits = op("Concat", [-1.0], op("Where", applies, probabilities, -2.0), axis=0)
        return op("Sub", op("ArgMax", merits, keepdims=0), 1)
