"""From images to their views: the steps of a model that learn nothing, and so can be cached."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tellapart.core.arrays import Floats, Pixels
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.cluster import Cluster, current
from tellapart.core.errors import ImageError
from tellapart.core.graph import Graph
from tellapart.core.parts import digest
from tellapart.core.processes import map_in_processes
from tellapart.core.threads import batched, map_quick, parallel_map, serial_blas
from tellapart.data import conversion
from tellapart.data.conversion import Conversion
from tellapart.data.source import Content, Source
from tellapart.data.tiling import Tiling
from tellapart.features.step import STEPS_VERSION, Step

if TYPE_CHECKING:
    from tellapart.core.graph_builder import GraphBuilder
    from tellapart.features.network import BatchRunner

DEPTHS = ("early", "middle", "late")
"""How a backbone's views are named, as in ``grid_late``."""
_WORTH_CACHING = 16_000
"""Steps redo a smaller file faster than the cache can store it."""
_FOR_A_PROCESS, _FOR_A_NODE, _BYTES_FOR_A_NODE = 32, (8, 256), 16_000_000
"""Images in one task. A node gets few for a backbone, and many for anything quicker."""
_HALF_MAX = float(np.finfo(np.float16).max)

Views = dict[str, slice]


class _Missed(NamedTuple):
    """An image that is not in the cache. Without a ``key``, it is not worth keeping there."""

    key: str
    content: Content


class _Started(NamedTuple):
    """Such an image, with the views computed so far."""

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
        return self.is_tiled or any(graph.is_large for graph in self.graphs)

    @property
    def is_tiled(self) -> bool:
        return isinstance(self.conversion, Tiling)

    def key(self, fingerprint: str) -> str:
        """Return the cache key of the image with that fingerprint."""
        return cache_key(fingerprint, *self._settings)

    def add_to(self, builder: "GraphBuilder", pixels: str) -> str:
        """Add the graphs, and return their joined views. Steps have no ONNX form."""
        views = [view for graph in self.graphs for view in builder.inline(graph, pixels)]
        joined = builder.op("Clip", builder.op("Concat", *views, axis=0), -_HALF_MAX, _HALF_MAX)
        return builder.cast(builder.cast(joined, np.float16), np.float32)

    def stream(
        self, images: Iterable[tuple[Source, str]], cache: FeatureCache | None = None
    ) -> Iterator[Floats | ImageError]:
        """Yield each named image's joined views, or the reason why it has none, in order."""
        graphs = self.graphs[1:] if self.runner else self.graphs
        settings = () if cache is None else self._settings
        reader = _Reader(self.conversion, graphs, self.steps, cache, settings, bool(self.graphs))
        if self.runner:
            ahead = 4 * self.runner.batch_size
            started = map_in_processes(reader.start, images, ahead=ahead, size=_FOR_A_PROCESS)
            return parallel_map(reader.finish, _through(self.runner, started), ahead=ahead)
        if cluster := current.get():
            size = _FOR_A_NODE[not self.is_slow]
            return _on_cluster(cluster, reader, map_quick(reader.look_up, images), size)
        each = parallel_map if self.is_slow else map_quick
        return each(lambda image: reader.finish(reader.start(image)), images)

    @property
    def _settings(self) -> tuple[object, ...]:
        return (
            conversion.VERSION,
            self.conversion,
            self._digests,
            "bf16" if self.runner else "graph",
        )


@dataclass(frozen=True)
class _Reader:
    """The stages of reading one image, wherever each is run. Each passes on what is settled."""

    conversion: Conversion
    graphs: tuple[Graph, ...]
    steps: tuple[Step, ...]
    cache: FeatureCache | None
    settings: tuple[object, ...]
    is_costly: bool

    def look_up(self, image: tuple[Source, str]) -> Floats | ImageError | _Missed:
        try:
            content = Content.of(*image)
        except ImageError as error:
            return error.detached()
        is_large = isinstance(content.data, bytes) and len(content.data) > _WORTH_CACHING
        if self.cache is None or not (self.is_costly or is_large):
            return _Missed("", content)
        key = cache_key(content.fingerprint(), *self.settings)
        return np.frombuffer(hit, "<f2") if (hit := self.cache.get(key)) else _Missed(key, content)

    def compute(self, item: Floats | ImageError | _Missed) -> _Progressing:
        if not isinstance(item, _Missed):
            return item
        try:
            pixels = self.conversion(item.content)
        except ImageError as error:
            return error.detached()
        # One image per call: int8 takes its scales from the whole input, so in a batch an
        # image's answer would depend on its neighbours.
        views = [view for graph in self.graphs for view in _pooled(graph, pixels)]
        return _Started(item.key, pixels, views + [step(pixels) for step in self.steps])

    def start(self, image: tuple[Source, str]) -> _Progressing:
        return self.compute(self.look_up(image))

    def finish(self, item: _Progressing) -> Floats | ImageError:
        if not isinstance(item, _Started):
            return item
        joined = np.concatenate(item.views, dtype=np.float32)
        return self.keep(item.key, joined.clip(-_HALF_MAX, _HALF_MAX).astype("<f2"))

    def keep(self, key: str, vector: Floats | ImageError) -> Floats | ImageError:
        if self.cache is not None and key and not isinstance(vector, ImageError):
            self.cache.put(key, vector.tobytes())
        return vector

    def vectors(self, items: list[_Missed]) -> list[Floats | ImageError]:
        with serial_blas():
            return [self.finish(self.compute(item)) for item in items]


def _pooled(graph: Graph, pixels: Pixels) -> list[Floats]:
    """Return an image's views or, of its tiles, each value's maximum."""
    if pixels.ndim == 3:
        return graph(pixels)
    return [np.max(views, axis=0) for views in zip(*map(graph, pixels), strict=True)]


def _through(runner: "BatchRunner", items: Iterable[_Progressing]) -> Iterator[_Progressing]:
    """Put the runner's views first among those of each image that still needs them."""
    for batch in batched(items, runner.batch_size):
        if waiting := [item for item in batch if isinstance(item, _Started)]:
            for item, views in zip(waiting, runner([item.pixels for item in waiting]), strict=True):
                item.views.insert(0, views)
        yield from batch


def _on_cluster(
    cluster: Cluster, reader: _Reader, items: Iterable[Floats | ImageError | _Missed], size: int
) -> Iterator[Floats | ImageError]:
    """Send the nodes the files themselves, so that they need neither the data nor the cache."""
    sent: deque[list[Floats | ImageError | str]] = deque()

    def parcels() -> Iterator[list[_Missed] | None]:
        for batch in batched(items, size, weigh=_bytes_in, most=_BYTES_FOR_A_NODE):
            sent.append([item.key if isinstance(item, _Missed) else item for item in batch])
            yield [item for item in batch if isinstance(item, _Missed)] or None

    for vectors in cluster.map(_Reader.vectors, replace(reader, cache=None), parcels()):
        computed = iter(vectors or ())
        for item in sent.popleft():
            yield reader.keep(item, next(computed)) if isinstance(item, str) else item


def _bytes_in(item: object) -> int:
    if not isinstance(item, _Missed):
        return 0
    data = item.content.data
    return len(data) if isinstance(data, bytes) else data.nbytes
