"""From scores to probabilities.

Temperature scaling (Guo et al., ICML 2017) with one more parameter for uneven classes:
p = softmax(a·s + b·ln π), where π holds the classes' shares of the training images. Scores that say
nothing give a = 0 and b = 1, which is the shares themselves.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.evaluation.held_out import HeldOut

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

# The lower bound on a keeps the scores' order deciding the label, however poor they are.
_LEAST_SHARP, _SHARPEST = 0.1, 100.0
_UNMEASURED = (3.0, 0.0)


@dataclass(frozen=True)
class Calibration:
    """Gives softmax(sharpness·scores + offsets), for classes as common as ``priors``."""

    sharpness: float
    offsets: Floats
    priors: Floats

    @classmethod
    def fit(cls, held_out: HeldOut, priors: Floats) -> "Calibration":
        """Minimise the log-loss. Without any held-out row, take a cautious fixed sharpness."""
        from scipy.optimize import minimize

        if held_out.origin == "test":
            raise ValueError("Test scores must not steer calibration.")
        count, class_count = held_out.scores.shape
        log_priors = np.log(priors) - np.log(priors).mean()
        scores = held_out.scores.astype(np.float64)
        # One imagined mistake in n + 2 keeps an error-free set from claiming certainty.
        doubt = 1 / (count + 2)
        targets = np.full(scores.shape, doubt / (class_count - 1))
        targets[np.arange(count), held_out.truth] = 1 - doubt

        def loss(parameters: Floats) -> tuple[float, Floats]:
            log_p = _log_softmax(parameters[0] * scores + parameters[1] * log_priors)
            slope = np.exp(log_p) - targets
            gradient = np.array([(slope * scores).sum(), (slope * log_priors).sum()])
            return -(targets * log_p).sum() / count, gradient / count

        # With many classes and few images, an image's scores all lie close together.
        spread = np.clip(np.ptp(scores, axis=1).mean() if count else 1, 0.01, 1)
        bounds = (_LEAST_SHARP, _SHARPEST / spread), (-1, 1)
        a, b = minimize(loss, _UNMEASURED, jac=True, bounds=bounds).x if count else _UNMEASURED
        return cls(float(a), b * log_priors, priors)

    def for_priors(self, priors: Floats) -> "Calibration":
        """Return the calibration for classes that are that common instead."""
        return Calibration(self.sharpness, self.offsets + np.log(priors / self.priors), priors)

    def __call__(self, scores: Floats) -> Floats:
        return np.exp(_log_softmax(self.logits(scores.astype(np.float64))))

    def logits(self, scores: Floats) -> Floats:
        """Return the log-probabilities up to a constant per row, in the scores' precision."""
        return self.sharpness * scores + self.offsets.astype(scores.dtype)

    def add_to(self, builder: "GraphBuilder", scores: str) -> str:
        op = builder.op
        return op("Softmax", op("Add", op("Mul", scores, self.sharpness), self.offsets))


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
