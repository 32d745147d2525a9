"""A fitted linear map from a feature vector to class scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tellapart.core.arrays import Floats

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder


@dataclass(frozen=True)
class LinearHead:
    """Scores are ``weights`` (classes, features) times the vector, plus ``bias`` (classes,)."""

    weights: Floats
    bias: Floats

    def __call__(self, vector: Floats) -> Floats:
        # One vector at a time and no BLAS, so that the order of the sums never varies.
        return np.einsum("cd,d->c", self.weights, vector.astype(np.float32)) + self.bias

    def add_to(self, builder: "GraphBuilder", vector: str) -> str:
        return builder.op("Add", builder.op("MatMul", vector, self.weights.T), self.bias)
