"""From probabilities to a label."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Floats, Ints

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder


@dataclass(frozen=True)
class Decision:
    """Picks the class with the highest probability times ``gains``, the worth of being right."""

    gains: Floats

    @classmethod
    def for_priors(cls, priors: Floats) -> "Decision":
        """Return the Bayes rule for the mean of accuracy and balanced accuracy.

        Accuracy alone gives up on a rare class; balanced accuracy alone buys it with a flood of
        false alarms. With even classes all three rules are the same.
        """
        return cls((1 + 1 / (len(priors) * priors)) / 2)

    def __call__(self, probabilities: Floats) -> Ints:
        return np.argmax(probabilities * self.gains, axis=-1)

    def of_logits(self, logits: Floats) -> Ints:
        """Decide without the cost of normalising, which does not change the label."""
        return np.argmax(logits + np.log(self.gains).astype(logits.dtype), axis=-1)

    def add_to(self, builder: "GraphBuilder", probabilities: str) -> str:
        return builder.op("ArgMax", builder.op("Mul", probabilities, self.gains), keepdims=0)
