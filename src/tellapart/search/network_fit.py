"""Training a named network within a run, and turning it into a member of a model."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from PIL import Image

from tellapart.core.arrays import Floats
from tellapart.core.settings import cache_folder, thread_count
from tellapart.core.threads import parallel_map
from tellapart.data.bands import BandGrid
from tellapart.evaluation.selection import chance_when_picking
from tellapart.features.extractor import Extractor
from tellapart.model.model import Member
from tellapart.nets.checkpoints import Checkpoints, clear_abandoned
from tellapart.nets.export import Export
from tellapart.nets.feed import Feed
from tellapart.nets.pictures import draw_attention, draw_filters
from tellapart.nets.reading import each, room_for
from tellapart.nets.trainer import Job
from tellapart.numerics.axes import spread_sample
from tellapart.search.budget import OutOfTimeError
from tellapart.search.built import Built
from tellapart.search.familiar import familiar_from
from tellapart.search.labelled import Labelled
from tellapart.search.ledger import Entry, images_of
from tellapart.search.method import Method
from tellapart.search.workbench import Workbench

_WEIGHT = 1 / 3
"""Of the logits. Calibration with nothing held out multiplies by 3, which gives them back."""
_WORTH_FINISHING = 0.08
"""The share of the images that must have been held out."""
_LEAST_SECONDS, _SECONDS_TO_REPORT, _SECONDS_PER_IMAGE = 1.0, 2.0, 2e-4
_SPARE = 0.02
"""Of the time, for what no estimate covers."""
_READ_BEFORE_JUDGING = 1.0
_REFERENCES = (1000, 200)
"""Images to tell unfamiliar ones by: for a small graph, and for a large one."""


class NetworkFit:
    """Call `read`, then `train`, and then `built` if it has won."""

    def __init__(self, bench: Workbench, method: Method) -> None:
        self._bench, self._method = bench, method
        self._estimator = method.network(bench.options, bench.device)
        self.pictures: dict[str, Image.Image] = {}

    def read(self, entries: list[Entry]) -> list[Entry]:
        """Convert the training images once, and return the readable ones."""
        bench, images = self._bench, images_of(entries)
        self._conversion = self._estimator.conversion_for(images, bench.conversion, bench.bands)
        if isinstance(self._conversion, BandGrid):
            bench.ledger.note(
                "Each image is read as {} x {} places with {} bands.".format(
                    *self._conversion.shape
                )
            )
        pixels, start = room_for(len(entries), self._conversion), time.perf_counter()
        readable: list[Entry] = []
        for entry, image in bench.ledger.keep_readable(
            entries, each(self._conversion, images), "Reading images"
        ):
            pixels[len(readable)] = image
            readable.append(entry)
            spent = time.perf_counter() - start
            if spent > _READ_BEFORE_JUDGING:
                _check_time(bench.deadline - start - spent * len(entries) / len(readable))
        self._pixels = pixels[: len(readable)]
        self._seconds_to_read = (time.perf_counter() - start) / len(entries)
        return readable

    def train(self, labelled: Labelled, deadline: float, testing: int) -> str:
        """Return the name that trains it again.

        The ``deadline`` also covers the end of the run, with its ``testing`` images.
        """
        bench, estimator, (entries, classes, truth, plan, _) = (
            self._bench,
            self._estimator,
            labelled,
        )
        progress, folder = bench.ledger.progress, cache_folder() / "checkpoints"
        clear_abandoned(folder)
        data = [entry.fingerprint for entry in entries], truth.tolist(), plan.judged.tolist()
        checkpoints = Checkpoints.within(
            folder, progress, estimator.identity, self._conversion, data
        )
        bench.afterwards.append(checkpoints.clear)
        self._all, self._plan = Feed(self._pixels, truth, bench.device, plan.groups), plan
        training, held = (
            self._all.part(np.flatnonzero(rows)) for rows in (plan.folds >= 0, plan.judged)
        )
        if not math.isfinite(deadline):
            deadline = time.perf_counter() + estimator.implied_budget(len(entries))
        _check_time(deadline - time.perf_counter())
        job = Job(training, held or None, len(classes), deadline, checkpoints, progress)
        with estimator.seeded(bench.device):
            self._network = estimator.build(job)
            self._export = Export(self._network, self._method.head.name)
            ending = self._seconds_to_end(testing, len(entries))
            _check_time(left := deadline - ending - time.perf_counter())
            self.finishes = plan.is_drawn and len(held) >= _WORTH_FINISHING * len(entries)
            first = left / (1 + _SPARE + estimator.finish_share * self.finishes)
            self._seconds_to_finish = estimator.finish_share * first
            self._job = replace(job, deadline=time.perf_counter() + first)
            self.history = history = estimator.train(self._network, self._job)
        for note in history.notes:
            bench.ledger.note(note)
        return self._method.name(estimator.settled(history), without="epochs")

    def held_out(self, is_right: Callable[[Floats], Floats]) -> tuple[Floats, Floats | None]:
        """Return the chosen checkpoint's scores, and each row's chance of being right.

        That chance is free of the optimism of choosing the checkpoint on the same rows.
        """
        if not (held := self._job.held):
            return np.empty((0, self._job.class_count), np.float32), None
        scores = [_WEIGHT * logits.numpy() for logits in self.history.scores]
        right, losses = np.array([is_right(own) for own in scores]), self.history.losses
        corrected = chance_when_picking(right, losses, held.groups, self._bench.rng)
        return scores[self.history.chosen], corrected

    def built(self) -> Built:
        if self.finishes:
            deadline = time.perf_counter() + self._seconds_to_finish
            job = replace(self._job, deadline=deadline)
            with self._estimator.seeded(self._bench.device):
                for note in self._estimator.finish(self._network, job, self._all, self.history):
                    self._bench.ledger.note(note)
        graph = self._export.graph(np.array(self._pixels[0]))
        self.pictures["filters"] = draw_filters(self._network, 64)
        if self._method.names("stn"):
            some = self._all.images(spread_sample(np.arange(len(self._all)), 10)).cpu()
            self.pictures["attention"] = draw_attention(self._network, some)
        extractor, is_held = Extractor(self._conversion, (graph,)), self._plan.judged
        # The images that it learned from look too familiar to set the threshold.
        parts = (np.flatnonzero(side) for side in (is_held, ~is_held))
        rows = np.concatenate([spread_sample(part, self._references // 2) for part in parts])
        views = parallel_map(lambda row: np.concatenate(graph(np.array(self._pixels[row]))), rows)
        familiar = familiar_from(
            np.array(list(views)), extractor.views, self._plan.groups[rows], judged=is_held[rows]
        )
        member = Member(extractor, self._export.head(), _WEIGHT)
        return Built((member,), familiar._replace(rows=rows[familiar.rows]))

    def _seconds_to_end(self, testing: int, training: int) -> float:
        """Time the export and one image through it, which also shows that both work."""
        start, image = time.perf_counter(), np.array(self._pixels[0])
        graph = self._export.graph(image)
        exported = time.perf_counter()
        graph(image)
        each_image = (time.perf_counter() - exported) / thread_count()
        self._references = _REFERENCES[graph.is_large]
        remembering = each_image * min(training, self._references)
        each_image += self._seconds_to_read
        bookkeeping = _SECONDS_PER_IMAGE * (testing + training / 8)
        return (
            _SECONDS_TO_REPORT
            + 1.5 * (exported - start)
            + 1.2 * testing * each_image
            + bookkeeping
            + remembering
        )


def _check_time(left: float) -> None:
    if left < _LEAST_SECONDS:
        raise OutOfTimeError(_LEAST_SECONDS - left)
