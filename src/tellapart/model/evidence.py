"""What a model keeps so that its decisions can be changed without training again."""

from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Floats, Ints
from tellapart.core.checks import check_floats, check_indices
from tellapart.evaluation.held_out import HeldOut
from tellapart.numerics.axes import spread_sample

_MOST_SCORES, _LEAST_ROWS = 500_000, 2000


@dataclass(frozen=True)
class Evidence:
    """Scores of held-out images, with their classes and groups, and no name or pixel."""

    scores: Floats
    truth: Ints
    groups: Ints

    @classmethod
    def of(cls, held_out: HeldOut) -> "Evidence":
        """Keep all rows or, of very many, a random sample."""
        most = max(_LEAST_ROWS, _MOST_SCORES // held_out.scores.shape[1])
        part = held_out.part(spread_sample(np.arange(len(held_out.truth)), most))
        groups = np.unique(part.groups, return_inverse=True)[1]
        return cls(
            part.scores.astype(np.float32), *(x.astype(np.int32) for x in (part.truth, groups))
        )

    def check(self, classes: int) -> None:
        count = len(self.truth)
        check_floats("the held-out scores", self.scores, count, classes)
        check_indices("the held-out classes", self.truth, classes, count)
        check_indices("the held-out groups", self.groups, count, count)


@dataclass(frozen=True)
class Baseline:
    """The class shares of training, and the decision's gains as it left them.

    With several labels per image, ``gains`` holds their thresholds.
    """

    priors: Floats
    gains: Floats

    def check(self, classes: int) -> None:
        check_floats("the training priors", self.priors, classes)
        check_floats("the training gains", self.gains, classes)
