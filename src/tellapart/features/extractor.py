"""From images to their views: the steps of a model that learn nothing, and so can be cached."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.cache import FeatureCache, cache_key, read_entry, write_entry
from tellapart.core.errors import ImageError
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.core.settings import cache_folder
from tellapart.core.threads import batched, parallel_map
from tellapart.data import conversion
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content, Source
from tellapart.features.weights import Weights

_EXPORT_VERSION = 1
"""Raise it when `network` or `export` changes what a backbone's graph computes."""
_HALF_MAX = float(np.finfo(np.float16).max)

Views = dict[str, slice]
Runner = Callable[[list[Pixels]], Floats]


class _Started(NamedTuple):
    """An image that waits for the GPU, with the views that the processor has computed."""

    key: str
    pixels: Pixels
    others: list[Floats]


@dataclass(frozen=True)
class Extractor:
    """A conversion followed by graphs, whose outputs are the views.

    ``runner``, if given, computes the first graph's outputs in batches, in its place. Vectors are
    rounded to float16 whether or not they pass through the cache, so a hit changes no answer.
    """

    conversion: Conversion
    graphs: tuple[Graph, ...]
    runner: Runner | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[type["Extractor"], tuple[Conversion, tuple[Graph, ...]]]:
        return Extractor, (self.conversion, self.graphs)  # A copy may open where no GPU is.

    @cached_property
    def views(self) -> Views:
        """Where each view lies in the joined vector."""
        views, start = {}, 0
        for graph in self.graphs:
            for output in graph.session.get_outputs():
                [width] = output.shape
                views[output.name] = slice(start, start := start + width)
        return views

    @property
    def width(self) -> int:
        return max(view.stop for view in self.views.values())

    def key(self, fingerprint: str) -> str:
        """Return the cache key of the image with that fingerprint."""
        digests = [graph.digest for graph in self.graphs]
        precision = "bf16" if self.runner else "graph"
        return cache_key(fingerprint, conversion.VERSION, self.conversion, digests, precision)

    def stream(
        self, images: Iterable[tuple[Source, str]], cache: FeatureCache | None = None
    ) -> Iterator[Floats | ImageError]:
        """Yield each named image's joined views, or the reason why it has none, in order."""

        def finish(key: str, views: list[Floats]) -> Floats:
            vector = np.concatenate(views).clip(-_HALF_MAX, _HALF_MAX).astype("<f2")
            if cache is not None:
                cache.put(key, vector.tobytes())
            return vector

        def start(image: tuple[Source, str]) -> Floats | ImageError | _Started:
            key = ""
            try:
                content = Content.of(*image)
                if cache is not None and (hit := cache.get(key := self.key(content.fingerprint()))):
                    return np.frombuffer(hit, "<f2")
                pixels = self.conversion(content)
            except ImageError as error:
                return error.detached()
            # One image per call: int8 takes its scales from the whole input, so in a batch an
            # image's answer would depend on its neighbours.
            views = [view for graph in self.graphs[bool(self.runner) :] for view in graph(pixels)]
            return _Started(key, pixels, views) if self.runner else finish(key, views)

        if self.runner is None:
            yield from parallel_map(start, images)  # type: ignore[misc]
            return
        from tellapart.features.network import GPU_BATCH

        def run_batches(
            runner: Runner,
        ) -> Iterator[tuple[Floats | ImageError | _Started, Floats | None]]:
            for batch in batched(parallel_map(start, images, ahead=4 * GPU_BATCH), GPU_BATCH):
                waiting = [item.pixels for item in batch if isinstance(item, _Started)]
                computed = iter(runner(waiting) if waiting else [])
                for item in batch:
                    yield item, next(computed) if isinstance(item, _Started) else None

        def complete(
            pair: tuple[Floats | ImageError | _Started, Floats | None],
        ) -> Floats | ImageError:
            item, views = pair
            if not isinstance(item, _Started):
                return item
            assert views is not None
            return finish(item.key, [views, *item.others])

        yield from parallel_map(complete, run_batches(self.runner), ahead=4 * GPU_BATCH)


def default_extractor(
    conversion: Conversion, weights: Weights | None, device: str, progress: Progress
) -> Extractor:
    """Return the default classifier's views: those of the backbone, if there is one, and HOG."""
    from tellapart.features.designed import designed_graph

    designed = designed_graph(conversion.size, with_thumbnail=weights is None)
    if weights is None:
        return Extractor(conversion, (designed,))
    backbone = _backbone_graph(weights, conversion.size, progress, quantise=True)
    runner = None
    if device != "cpu":
        from tellapart.features.network import BatchRunner

        runner = BatchRunner(weights, conversion.size, device)
    return Extractor(conversion, (backbone, designed), runner)


def _backbone_graph(weights: Weights, size: int, progress: Progress, *, quantise: bool) -> Graph:
    key = cache_key(weights.digest, size, quantise, _EXPORT_VERSION)
    entry = cache_folder() / "backbones" / f"{key}.graph"
    if stored := read_entry(entry):
        return Graph(stored)
    progress.note(f"Preparing {weights.name} for {size}-pixel images, once.")
    from tellapart.features.export import export_network

    graph = export_network(weights, size, quantise=quantise)
    with suppress(OSError):
        write_entry(entry, graph.serialised)
    return graph
