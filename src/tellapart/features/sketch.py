"""A short summary of an image's views, for finding the training images that it resembles.

Longer views are folded onto 384 values with random signs (a count sketch), which keeps angles.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_count, check_floats
from tellapart.features.extractor import Views

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder

_WIDTH = 384
_SAYS_WHAT_IS_SHOWN = ("class_late", "mean_late")


def span_to_sketch(views: Views) -> slice:
    """Return a backbone's last view of the whole image, or else all views."""
    everything = slice(0, max(view.stop for view in views.values()))
    return next((views[name] for name in _SAYS_WHAT_IS_SHOWN if name in views), everything)


@dataclass(frozen=True)
class Sketch:
    """Multiplies the features from ``start`` on by ``weights`` (folds, width), and sums folds."""

    start: int
    weights: Floats

    @classmethod
    def of(cls, start: int, scales: Floats) -> "Sketch":
        signed = scales * np.random.default_rng(0).choice([-1, 1], len(scales))
        width = min(_WIDTH, len(scales))
        padded = np.pad(signed, (0, -len(scales) % width))
        return cls(start, padded.reshape(-1, width).astype(np.float32))

    def __call__(self, vectors: Array) -> Floats:
        """Return (n, width) from the joined views (n, features)."""
        width = self.weights.shape[1]
        total = np.zeros((len(vectors), width), np.float32)
        for fold, weights in enumerate(self.weights):
            part = vectors[:, self.start + fold * width : self.start + (fold + 1) * width]
            total[:, : part.shape[1]] += part * weights[: part.shape[1]]
        return total

    def check(self, features: int) -> None:
        check_count("start", self.start, 0, features - 1)
        check_floats("weights", self.weights, len(self.weights), self.weights.shape[-1])

    def add_to(self, builder: "GraphBuilder", vector: str) -> str:
        op, size = builder.op, self.weights.size
        part = op("Slice", op("Pad", vector, [0, size]), [self.start], [self.start + size])
        folds = op("Mul", op("Reshape", part, self.weights.shape), self.weights)
        return op("ReduceSum", folds, [0], keepdims=0)
