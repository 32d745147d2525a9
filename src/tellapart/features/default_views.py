"""The default classifier's extractor. Its graphs are built once and then come from the cache."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tellapart.core.cache import cache_key, read_entry, write_entry
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.core.settings import cache_folder
from tellapart.data.conversion import Conversion
from tellapart.features.extractor import Extractor
from tellapart.features.weights import Weights

_GRAPH_VERSION = 1
"""Raise it whenever a change alters what a built graph computes."""


def default_extractor(
    conversion: Conversion, weights: Weights | None, device: str, progress: Progress
) -> Extractor:
    """Return the views of the backbone, if there is one, and HOG."""
    size = conversion.size

    def design() -> Graph:
        from tellapart.features.designed import designed_graph

        return designed_graph(size, with_thumbnail=weights is None)

    designed = built_once(design, "designed", size, weights is None)
    if weights is None:
        return Extractor(conversion, (designed,))

    # A head fitted to bf16 features changes about 2% of its labels on int8 ones, and under 1% on
    # float ones, so a GPU's model carries the float graph.
    on_cpu = device == "cpu"

    graphs = _exported(weights, size, progress, quantise=on_cpu), designed
    if on_cpu:
        return Extractor(conversion, graphs)
    from tellapart.features.network import BatchRunner

    return Extractor(conversion, graphs, BatchRunner(weights, size, device))


def token_graph(weights: Weights, size: int, depth: str, progress: Progress) -> Graph:
    return _exported(weights, size, progress, quantise=True, tokens_at=depth)


def _exported(weights: Weights, size: int, progress: Progress, **options: Any) -> Graph:
    def export() -> Graph:
        progress.note(f"Preparing {weights.name} for {size}-pixel images, once.")
        from tellapart.features.export import export_network

        return export_network(weights, size, **options)

    return built_once(export, weights.digest, size, *options.values())


def built_once(build: Callable[[], Graph], *settings: object) -> Graph:
    entry = cache_folder() / "backbones" / f"{cache_key(*settings, _GRAPH_VERSION)}.graph"
    if stored := read_entry(entry):
        return Graph(stored)
    graph = build()
    with suppress(OSError):
        write_entry(entry, graph.serialised)
    return graph
