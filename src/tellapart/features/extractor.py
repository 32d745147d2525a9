"""From images to their views: the steps of a model that learn nothing, and so can be cached."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.errors import ImageError
from tellapart.core.graph import Graph
from tellapart.core.parts import digest
from tellapart.core.threads import batched, map_quick, parallel_map
from tellapart.data import conversion
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content, Source
from tellapart.features.step import STEPS_VERSION, Step

if TYPE_CHECKING:
    from tellapart.features.network import BatchRunner

DEPTHS = ("early", "middle", "late")
"""How a backbone's views are named, as in ``grid_late``."""
_WORTH_CACHING = 16_000
"""Steps redo a smaller file faster than the cache can store it."""
_HALF_MAX = float(np.finfo(np.float16).max)

Views = dict[str, slice]


class _Started(NamedTuple):
    """An image that is not in the cache, with the views computed so far."""

    key: str
    pixels: Pixels
    views: list[Floats]


_Progressing = Floats | ImageError | _Started


@dataclass(frozen=True)
class Extractor:
    """A conversion followed by graphs and then steps, whose outputs are the views.

    ``runner``, if given, computes the first graph's outputs in batches, in its place. Vectors are
    rounded to float16 whether or not they pass through the cache, so a hit changes no answer.
    """

    conversion: Conversion
    graphs: tuple[Graph, ...]
    runner: "BatchRunner | None" = field(default=None, compare=False)
    steps: tuple[Step, ...] = ()

    def __reduce__(self) -> tuple[type["Extractor"], tuple[object, ...]]:
        # A copy may open where no GPU is.
        return Extractor, (self.conversion, self.graphs, None, self.steps)

    @cached_property
    def views(self) -> Views:
        """Where each view lies in the joined vector."""
        views, start = {}, 0
        for graph in self.graphs:
            for output in graph.session.get_outputs():
                [width] = output.shape
                views[output.name] = slice(start, start := start + width)
        blank = np.zeros((self.conversion.size, self.conversion.size, 3), np.uint8)
        for number, step in enumerate(self.steps):
            views[f"step {number}"] = slice(start, start := start + len(step(blank)))
        return views

    @cached_property
    def _digests(self) -> list[str]:
        steps = [f"{STEPS_VERSION} {digest(self.steps)}"] if self.steps else []
        return [graph.digest for graph in self.graphs] + steps

    @property
    def width(self) -> int:
        return max(view.stop for view in self.views.values())

    @property
    def is_slow(self) -> bool:
        return any(graph.is_large for graph in self.graphs)

    def key(self, fingerprint: str) -> str:
        """Return the cache key of the image with that fingerprint."""
        precision = "bf16" if self.runner else "graph"
        return cache_key(fingerprint, conversion.VERSION, self.conversion, self._digests, precision)

    def stream(
        self, images: Iterable[tuple[Source, str]], cache: FeatureCache | None = None
    ) -> Iterator[Floats | ImageError]:
        """Yield each named image's joined views, or the reason why it has none, in order."""

        def start(image: tuple[Source, str]) -> _Progressing:
            key = ""
            try:
                content = Content.of(*image)
                is_costly = self.graphs or (
                    isinstance(content.data, bytes) and len(content.data) > _WORTH_CACHING
                )
                if cache is not None and is_costly:
                    key = self.key(content.fingerprint())
                    if hit := cache.get(key):
                        return np.frombuffer(hit, "<f2")
                pixels = self.conversion(content)
            except ImageError as error:
                return error.detached()
            # One image per call: int8 takes its scales from the whole input, so in a batch an
            # image's answer would depend on its neighbours.
            graphs = self.graphs[1:] if self.runner else self.graphs
            views = [view for graph in graphs for view in graph(pixels)]
            return _Started(key, pixels, views + [step(pixels) for step in self.steps])

        def finish(item: _Progressing) -> Floats | ImageError:
            if not isinstance(item, _Started):
                return item
            vector = (
                np.concatenate(item.views, dtype=np.float32)
                .clip(-_HALF_MAX, _HALF_MAX)
                .astype("<f2")
            )
            if cache is not None and item.key:
                cache.put(item.key, vector.tobytes())
            return vector

        if self.runner is None:
            each = parallel_map if self.is_slow else map_quick
            return each(lambda image: finish(start(image)), images)
        ahead = 4 * self.runner.batch_size
        started = parallel_map(start, images, ahead=ahead)
        return parallel_map(finish, _through(self.runner, started), ahead=ahead)


def _through(runner: "BatchRunner", items: Iterable[_Progressing]) -> Iterator[_Progressing]:
    """Put the runner's views first among those of each image that still needs them."""
    for batch in batched(items, runner.batch_size):
        if waiting := [item for item in batch if isinstance(item, _Started)]:
            for item, views in zip(waiting, runner([item.pixels for item in waiting]), strict=True):
                item.views.insert(0, views)
        yield from batch
