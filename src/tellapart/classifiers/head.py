"""Heads: fitted maps from feature vectors to class scores.

A head holds plain arrays and imports no scikit-learn, so that a saved model starts quickly. The
estimator that fits it keeps it as ``head_``.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tellapart.core.arrays import Array, Floats
from tellapart.core.checks import check_floats

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder


class Head(Protocol):
    def __call__(self, vectors: Array) -> Floats:
        """Return (n, classes) finite scores, the highest for the predicted class."""

    def check(self, classes: int, features: int) -> None:
        """Raise ValueError unless the head is whole and of that size. Files are not trusted."""


@dataclass(frozen=True)
class LinearHead:
    """Scores are ``weights`` (classes, features) times the vector, plus ``bias`` (classes,)."""

    weights: Floats
    bias: Floats

    def __call__(self, vectors: Array) -> Floats:
        # One vector at a time and no BLAS, so that the order of the sums never varies.
        rows = vectors.astype(self.weights.dtype)
        return np.array([np.einsum("cd,d->c", self.weights, row) for row in rows]) + self.bias

    def check(self, classes: int, features: int) -> None:
        check_floats("weights", self.weights, classes, features)
        check_floats("bias", self.bias, classes)

    def add_to(self, builder: "GraphBuilder", vector: str) -> str:
        return builder.op("Add", builder.op("MatMul", vector, self.weights.T), self.bias)
