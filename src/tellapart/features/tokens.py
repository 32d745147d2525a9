"""A pretrained backbone's patch tokens as local descriptors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from tellapart.core.arrays import Array
from tellapart.core.checks import check_choice, check_count
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.data.conversion import MAX_SIZE
from tellapart.features.default_views import token_graph
from tellapart.features.extractor import DEPTHS
from tellapart.features.step import Descriptors, LocalStep, coloured
from tellapart.features.weights import Weights


@dataclass(eq=False, repr=False, kw_only=True)
class TokenStep(LocalStep):
    size: int = 224
    depth: str = "late"
    graph_: Array = field(init=False)

    reads_any_size: ClassVar[bool] = False

    def check(self) -> None:
        check_count("size", self.size, 32, MAX_SIZE)
        check_choice("depth", self.depth, DEPTHS)

    def check_learned(self) -> None:
        self._graph.check_is_plain_arithmetic()
        self._graph.check_reads_pixels((self.size, self.size, 3))

    def attach(self, weights: Weights, progress: Progress) -> None:
        """Take the graph of that backbone, exporting it if the cache lacks it."""
        graph = token_graph(weights, self.size, self.depth, progress)
        self.graph_ = np.frombuffer(graph.serialised, np.uint8)
        self.__dict__.pop("_graph", None)

    def descriptors(self, image: Array) -> Descriptors:
        [tokens] = self._graph(np.rint(coloured(image)).clip(0, 255).astype(np.uint8))
        rows, columns, width = tokens.shape
        centres = np.indices((rows, columns)).reshape(2, -1).T + 0.5
        values = tokens.reshape(-1, width).astype(np.float32, copy=False)
        return Descriptors(values, centres * self.size / (rows, columns), image.shape[:2])

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self.graph_.tobytes())
