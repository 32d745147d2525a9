"""From probabilities to a label, a set of labels, or no answer."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Bools, Floats, Ints
from tellapart.core.checks import check_count, check_floats, check_number

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

_OVERRULING = 1e30


@dataclass(frozen=True)
class Decision:
    """Picks the class with the highest probability times ``gains``, the worth of being right.

    Attributes
    ----------
    costs : array (true class, answer) or None
        If given, the answer with the least expected cost is picked instead.
    positive, threshold : int and float, or None
        That class is picked exactly when its probability exceeds the threshold.
    abstain_below : float
        There is no answer unless some class is at least that probable.
    set_floors : array (classes,) or None
        The probability from which each class belongs to an image's set.
    """

    gains: Floats
    costs: Floats | None = None
    positive: int | None = None
    threshold: float | None = None
    abstain_below: float = 0.0
    set_floors: Floats | None = None

    def __call__(self, probabilities: Floats) -> Ints:
        """Return the class numbers, also where it `abstains`."""
        merits = probabilities * self.gains if self.costs is None else -(probabilities @ self.costs)
        if self.threshold is not None:
            is_above = probabilities[..., self.positive] > self.threshold
            merits[..., self.positive] = np.where(is_above, np.inf, -np.inf)
        return np.argmax(merits, axis=-1)

    def abstains(self, probabilities: Floats) -> Bools:
        return probabilities.max(axis=-1) < self.abstain_below

    def sets(self, probabilities: Floats) -> Bools | None:
        """Return whether each class is in each image's set, if sets were asked for."""
        return None if self.set_floors is None else probabilities >= self.set_floors

    def of_logits(self, logits: Floats) -> Ints:
        """Decide by the gains alone, without the cost of normalising."""
        return np.argmax(logits + np.log(self.gains).astype(logits.dtype), axis=-1)

    def check(self, classes: int) -> None:
        check_floats("gains", self.gains, classes)
        if self.costs is not None:
            check_floats("costs", self.costs, classes, classes)
        if self.threshold is not None:
            check_count("positive", self.positive, 0, classes - 1)
            check_number("threshold", self.threshold, -1, 1)
        check_number("abstain_below", self.abstain_below, 0, 1)
        if self.set_floors is not None:
            check_floats("set_floors", self.set_floors, classes)

    def add_to(self, builder: "GraphBuilder", probabilities: str) -> str:
        """Add the class number, which is −1 where it abstains."""
        op = builder.op
        merits = (
            op("Mul", probabilities, self.gains)
            if self.costs is None
            else op("MatMul", probabilities, -self.costs)
        )
        if self.threshold is not None:
            push = _OVERRULING * (np.arange(len(self.gains)) == self.positive)
            is_above = op("Greater", probabilities, self.threshold)
            merits = op("Add", merits, op("Where", is_above, push, -push))
        is_unsure = op(
            "Less", op("ReduceMax", probabilities, keepdims=0), float(self.abstain_below)
        )
        return op("Where", is_unsure, -1, op("ArgMax", merits, keepdims=0))
