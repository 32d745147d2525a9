"""Finding small marks in large frames: detectors on the cells of tiles, with max pooling."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tellapart.classifiers.instances import Bags, Whitening
from tellapart.classifiers.ridge import fit_dual
from tellapart.core.arrays import Floats, Ints
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.graph import Graph
from tellapart.core.graph_builder import GraphBuilder
from tellapart.core.memory import check_fits
from tellapart.core.settings import DEFAULT_BACKBONE, TILES_BACKBONE, thread_count
from tellapart.core.threads import parallel_map
from tellapart.data.source import Content
from tellapart.data.tiling import Tiling
from tellapart.evaluation.folds import members_of
from tellapart.features.default_views import cell_graph
from tellapart.features.extractor import Extractor
from tellapart.features.weights import find_weights
from tellapart.model.model import Member
from tellapart.numerics.axes import spread_sample
from tellapart.search.budget import MARGIN
from tellapart.search.built import Built
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Blend, blend
from tellapart.search.labelled import FOLDS, Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.method import Method
from tellapart.search.mixes import centred_head
from tellapart.search.workbench import Workbench

TILE = 256
_SHRINKS = (1, 1.25, 1.5, 2, 3, 4, 6, 8)
_FRAMES_TO_WHITEN, _TILES_OF_EACH = 16, 8
_MOST_CELLS, _CELLS_OF_A_TILE = 2_000_000, (2, 24)
_SECONDS_FOR_A_CELL = (1e-5, 1e-6)
"""On two cores: to try the seeds, and to learn one class's detectors once."""
_PENALTY = 1.0
_WHOLE = "mean_late"
"""The view by which unfamiliar frames are told."""


@dataclass(frozen=True)
class Tiles:
    """The method ``tiles``. Of each tile, only the most unusual cells are ever looked at."""

    method: Method
    bench: Workbench
    backbone: str
    cells: Graph
    tiling: Tiling
    frames: list[Entry]
    pace: tuple[float, float] = (0, 0)
    """The seconds to cut up a frame, and to read a tile."""

    @classmethod
    def of(cls, method: Method, bench: Workbench, training: list[Entry]) -> "Tiles":
        progress, base = bench.ledger.progress, bench.conversion
        assert bench.weights is not None
        is_default = bench.options.backbone == DEFAULT_BACKBONE
        weights = find_weights(TILES_BACKBONE, progress) if is_default else bench.weights
        shrink = method.settings.get("shrink", 1)
        tiling = Tiling(TILE, base.value_range, base.bands, shrink=shrink)
        cells = cell_graph(weights, TILE, progress)
        tiles = cls(method, bench, weights.name, cells, tiling, training)
        return replace(tiles, pace=tiles._probe())

    @property
    def name(self) -> str:
        return self.method.name({"shrink": self.tiling.shrink})

    def within(self, seconds: float, testing: list[Entry], cache: FeatureCache) -> "Tiles":
        """Return the tiles of the least shrunken frames that fit the time, unless that was set."""
        if "shrink" in self.method.settings:
            return self
        side = np.median([max(one.form.width, one.form.height) for one in self.frames])
        for shrink in (one for one in _SHRINKS if one == 1 or side / one >= 2 * TILE):
            tiles = replace(self, tiling=replace(self.tiling, shrink=shrink))
            if tiles.seconds(self.frames, testing, cache) <= seconds:
                break
        return tiles

    def seconds(self, training: list[Entry], testing: list[Entry], cache: FeatureCache) -> float:
        """Predict the time to fit, and to score the test images."""
        missing = [] if cache.get(self._key_of_all) else training
        to_decode, for_a_tile = self.pace
        tiles = self._count(missing + testing) + _FRAMES_TO_WHITEN * _TILES_OF_EACH
        frames = len(missing) + len(testing) + _FRAMES_TO_WHITEN
        return MARGIN * (frames * to_decode + tiles * for_a_tile) + self._learning_seconds

    def seconds_to_predict(self) -> float:
        to_decode, for_a_tile = self.pace
        return to_decode + for_a_tile * self._count(self.frames) / len(self.frames)

    def fit(
        self, training: list[Entry], cache: FeatureCache, label: Labeller
    ) -> tuple[Labelled, Built, Blend]:
        start, whitening = time.perf_counter(), self._whitening()
        what = f"The tiles of {len(training):,} images"
        size = 4 * len(whitening.mean) * self._kept * self._count(training)
        check_fits(2 * size, what, "Use fewer images, or tiles:shrink=2.")
        read = list(self._read(training, whitening, cache))
        labelled = label([entry for entry, _ in read])
        _, classes, truth, plan, metric = labelled
        if not plan.judged.any():
            raise TellapartError("Tiles need two or more independent images of each class.")
        bags, responses = Bags([rows[1:] for _, rows in read]), np.zeros((len(truth), len(classes)))
        splits = plan.splits()
        for rows, held in self.bench.ledger.progress.track(splits, len(splits), "Finding marks"):
            self.bench.ledger.check_time()
            detectors, matrix, offsets = _learned(bags, rows, truth, len(classes))
            responses[held] = bags.responses(detectors, held) @ matrix + offsets
        detectors, matrix, offsets = _learned(bags, np.arange(len(truth)), truth, len(classes))

        # A class without a mark has detectors too, which fit noise. Only responses to held-out
        # images show that, so the head learns from those.
        answers, targets = responses[plan.judged], np.eye(len(classes))[truth[plan.judged]]
        centred = answers - answers.mean(axis=0)
        fit = fit_dual(centred @ centred.T, targets, _PENALTY, members_of(plan.groups[plan.judged]))
        inner = centred_head(
            centred.T @ fit.coefficients, answers.mean(axis=0) - offsets, targets.mean(axis=0)
        )
        weights = np.pad(inner.weights @ matrix.T, ((0, 0), (len(whitening.mean), 0)))
        head = replace(inner, weights=weights.astype(np.float32))
        extractor = Extractor(self.tiling, (self._graph(whitening, detectors),))
        wholes = np.array([rows[0] for _, rows in read])
        familiar = familiar_from(wholes, {_WHOLE: extractor.views[_WHOLE]}, plan.groups)
        scores = np.nan_to_num(fit.held_out).astype(np.float32)[None]
        spent = {self.name: time.perf_counter() - start}
        result = blend(spent, scores, truth, plan, metric, self.bench.rng)
        return labelled, Built((Member(extractor, head),), familiar), result

    def _count(self, entries: list[Entry]) -> int:
        along = self.tiling.along
        return sum(along(one.form.width) * along(one.form.height) for one in entries)

    @cached_property
    def _kept(self) -> int:
        return int(np.clip(_MOST_CELLS // self._count(self.frames), *_CELLS_OF_A_TILE))

    @property
    def _learning_seconds(self) -> float:
        fits, (seeding, learning) = len({one.label for one in self.frames}), _SECONDS_FOR_A_CELL
        return 2 + self._kept * self._count(self.frames) * (seeding + learning * fits * (FOLDS + 1))

    @property
    def _key_of_all(self) -> str:
        frames = sorted(one.fingerprint for one in self.frames)
        return cache_key(self.cells.digest, self.tiling, frames)

    def _probe(self) -> tuple[float, float]:
        frames, tile = self._some(2 * thread_count()), np.zeros(self.tiling.shape, np.uint8)
        self.cells(tile)
        start = time.perf_counter()
        list(parallel_map(lambda entry: self._tiles(entry, 1), frames))
        middle, count = time.perf_counter(), 32 * thread_count()
        list(parallel_map(self.cells, [tile] * count))
        return (middle - start) / len(frames), (time.perf_counter() - middle) / count

    def _some(self, count: int) -> list[Entry]:
        return sorted(self.frames, key=lambda entry: entry.fingerprint)[:count]

    def _tiles(self, entry: Entry, most: int) -> list[Floats]:
        try:
            tiles = self.tiling(Content.of(entry.row.source, entry.name))
        except ImageError:
            return []  # It is listed when all images are read.
        return list(tiles[spread_sample(np.arange(len(tiles)), most)])

    def _whitening(self) -> Whitening:
        def cells(entry: Entry) -> list[Floats]:
            return [self.cells(tile)[0] for tile in self._tiles(entry, _TILES_OF_EACH)]

        found = [one for own in parallel_map(cells, self._some(_FRAMES_TO_WHITEN)) for one in own]
        if not found:
            raise TellapartError("There is no usable training image.")
        return Whitening.of(np.concatenate(found))

    def _graph(self, whitening: Whitening, detectors: Floats | None = None) -> Graph:
        """Return a tile's mean cell, and its unusual cells or the detectors' answers to those."""
        builder, width = GraphBuilder("tile", np.uint8, self.tiling.shape), len(whitening.mean)
        op, [cells] = builder.op, builder.inline(self.cells, "tile")
        white = op("MatMul", op("Sub", cells, whitening.mean), whitening.matrix)
        lengths = op("ReduceSumSquare", white, [1], keepdims=0)
        places = f"{builder.largest(lengths, self._kept)}_places"
        # Softly onto the unit ball, so that no one harsh edge outweighs a likeness.
        scales = op("Unsqueeze", op("Sqrt", op("Add", op("Gather", lengths, places), 1.0)), [1])
        found, shape = op("Div", op("Gather", white, places), scales), [self._kept, width]
        if detectors is not None:
            found = op("ReduceMax", op("MatMul", found, detectors.T), [0], keepdims=0)
            shape = [len(detectors)]
        whole = op("ReduceMean", cells, [0], keepdims=0), np.float32, [width]
        return builder.finish(**{_WHOLE: whole, "marks": (found, np.float32, shape)})

    def _read(
        self, entries: list[Entry], whitening: Whitening, cache: FeatureCache
    ) -> Iterator[tuple[Entry, Floats]]:
        """Yield each readable frame's view of the whole, and below that its unusual cells."""
        graph, width = self._graph(whitening), len(whitening.mean)
        key_of = Extractor(self.tiling, (graph,)).key

        def one(entry: Entry) -> Floats | ImageError:
            if not (stored := cache.get(key := key_of(entry.fingerprint))):
                try:
                    tiles = self.tiling(Content.of(entry.row.source, entry.name))
                except ImageError as error:
                    return error.detached()
                wholes, cells = zip(*map(graph, tiles), strict=True)
                stored = np.vstack([np.max(wholes, axis=0), *cells]).astype("<f2").tobytes()
                cache.put(key, stored)
            return np.frombuffer(stored, "<f2").reshape(-1, width).astype(np.float32)

        results = parallel_map(one, entries)
        yield from self.bench.ledger.keep_readable(entries, results, "Reading tiles")
        cache.put(self._key_of_all, b"read")


def _learned(bags: Bags, rows: Ints, truth: Ints, count: int) -> tuple[Floats, Floats, Floats]:
    """Return detectors, and the linear map from their answers to one standard score a class."""
    present = np.unique(truth[rows])
    found = [bags.detectors(rows, truth[rows] == number) for number in present]
    matrix = np.eye(count)[present.repeat([len(own) for own in found])]
    totals = bags.responses(detectors := np.vstack(found), rows) @ matrix
    deviations = totals.std(axis=0) + 1e-6
    return detectors, matrix / deviations, -totals.mean(axis=0) / deviations
