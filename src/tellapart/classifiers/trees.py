"""The head of boosted decision trees."""

from dataclasses import dataclass

import numpy as np

from tellapart.core.arrays import Array, Floats, Ints
from tellapart.core.checks import check_count, check_floats, check_indices
from tellapart.core.threads import map_blocks

MOST_DEPTH = 32


@dataclass(frozen=True, eq=False)
class TreesHead:
    """Trees that vote with ``weights``, as one table of nodes.

    From a node, a row goes to ``children[node, 1]`` if its feature exceeds the threshold, and else
    to ``children[node, 0]``. A leaf leads to itself, and votes for its label.
    """

    roots: Ints
    weights: Floats
    features: Ints
    thresholds: Floats
    children: Ints
    labels: Ints
    depth: int
    class_count: int

    def __call__(self, vectors: Array) -> Floats:
        def block(at: slice) -> Floats:
            values = vectors[at].astype(np.float32)  # As the trees saw them.
            rows = np.arange(len(values))[:, None]
            nodes = np.broadcast_to(self.roots, (len(values), len(self.roots)))
            for _ in range(self.depth):
                is_above = values[rows, self.features[nodes]] > self.thresholds[nodes]
                nodes = self.children[nodes, is_above.astype(np.intp)]
            cells = (rows * self.class_count + self.labels[nodes]).ravel()
            votes = np.tile(self.weights / self.weights.sum(), len(values))
            sums: Array = np.bincount(cells, votes, len(values) * self.class_count)
            return sums.reshape(len(values), -1)

        return np.concatenate(list(map_blocks(block, len(vectors), 512)))

    def check(self, classes: int, features: int) -> None:
        nodes, trees = len(self.labels), len(self.roots)
        check_indices("roots", self.roots, nodes, trees)
        check_floats("weights", self.weights, trees)
        check_indices("features", self.features, features, nodes)
        check_floats("thresholds", self.thresholds, nodes)
        check_indices("children", self.children, nodes, nodes, 2)
        check_indices("labels", self.labels, classes, nodes)
        check_count("depth", self.depth, 0, MOST_DEPTH)
        check_count("class_count", self.class_count, classes, classes)
        if not self.weights.sum() > 0:
            raise ValueError("the trees have no votes")
