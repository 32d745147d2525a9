"""The default classifier's extractor. Its graphs are built once and then come from the cache."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tellapart.core.cache import cache_key, read_entry, write_entry
from tellapart.core.graph import Graph
from tellapart.core.progress import Progress
from tellapart.core.settings import WORDS_BACKBONE, cache_folder
from tellapart.data.conversion import Conversion
from tellapart.features.extractor import Extractor
from tellapart.features.weights import Weights

_GRAPH_VERSION = 2
"""Raise it whenever a change alters what a built graph computes."""


def default_extractor(
    conversion: Conversion,
    weights: Weights | None,
    device: str,
    progress: Progress,
    blocks: int | None = None,
) -> Extractor:
    """Return the views of the backbone, if there is one, or of its first ``blocks``, and HOG."""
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

    cut = {"blocks": blocks} if blocks else {}
    graphs = _exported(weights, size, progress, quantise=on_cpu, **cut), designed
    if on_cpu:
        return Extractor(conversion, graphs)
    from tellapart.features.network import BatchRunner

    return Extractor(conversion, graphs, BatchRunner(weights, size, device, blocks=blocks))


def meaning_extractor(conversion: Conversion, progress: Progress) -> Extractor:
    """Return SigLIP's one view, ``meaning``. Its graph needs no PyTorch once it is built."""

    def export() -> Graph:
        with progress.once():
            from tellapart.features.words import Towers

            return Towers(WORDS_BACKBONE, progress).image_graph()

    graph = built_once(export, WORDS_BACKBONE)
    return Extractor(replace(conversion, size=graph.session.get_inputs()[0].shape[0]), (graph,))


def token_graph(weights: Weights, size: int, depth: str, progress: Progress) -> Graph:
    return _exported(weights, size, progress, quantise=True, tokens_at=depth)


def cell_graph(weights: Weights, size: int, progress: Progress) -> Graph:
    def export() -> Graph:
        with progress.once(f"Preparing {weights.name} for tiles"):
            from tellapart.features.cells import CellNetwork
            from tellapart.features.export import checked_graph

            return checked_graph(CellNetwork(weights, size), size, weights.name, quantise=False)

    return built_once(export, weights.digest, size, "cells")


def _exported(weights: Weights, size: int, progress: Progress, **options: Any) -> Graph:
    def export() -> Graph:
        with progress.once(f"Preparing {weights.name} for {size}-pixel images"):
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
