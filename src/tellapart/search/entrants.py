"""Trying methods of each kind on one run's images and folds."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from statistics import median_low
from typing import TYPE_CHECKING

from tellapart.core.arrays import Array
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.errors import TellapartError
from tellapart.features.extractor import Extractor
from tellapart.search.budget import OutOfTimeError
from tellapart.search.entrant import Entrant, Trained
from tellapart.search.frozen import Frozen
from tellapart.search.judge import Judge
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.method import Method
from tellapart.search.recipes import Look
from tellapart.search.workbench import Workbench

if TYPE_CHECKING:
    from tellapart.search.tiles import Tiles

SECONDS_TO_LEARN = 10


class Entrants:
    """The first method settles which images are readable, their order and their folds."""

    def __init__(
        self,
        bench: Workbench,
        cache: FeatureCache,
        label: Labeller,
        training: list[Entry],
        testing: list[Entry],
    ) -> None:
        self.bench, self.cache, self.label = bench, cache, label
        self.training, self.testing = training, testing
        self._labelled: Labelled | None = None

    @property
    def has_begun(self) -> bool:
        return self._labelled is not None

    @property
    def labelled(self) -> Labelled:
        assert self._labelled is not None
        return self._labelled

    @cached_property
    def look(self) -> Look:
        from tellapart.search.method_views import look_at

        return look_at(self.bench, self.training)

    @property
    def side(self) -> int:
        """The usual longer side of the training images."""
        return median_low(max(one.form.width, one.form.height) for one in self.training)

    @cached_property
    def digest(self) -> str:
        return cache_key(*sorted(entry.fingerprint for entry in self.training))

    def use_folds(self, count: int | None) -> None:
        self.label = replace(self.label, fold_count=count)

    def frozen(self, frozen: "Frozen | Tiles") -> Entrant:
        """Fit ridge heads, or tiles. Heads take many images in an order of their own."""
        start = time.perf_counter()
        labelled, built, blend = frozen.fit(self.training, self.cache, self.label)
        self._keep(labelled.entries, labelled)
        return Entrant(
            frozen.name,
            frozen.method,
            time.perf_counter() - start,
            labelled.plan,
            blend.held_out.scores,
            lambda: built,
            blend.corrected,
            blend.optimism,
            len(blend.candidates) - 1,
            blend,
            backbone=frozen.backbone,
        )

    def tiles(self, method: Method, share: float = 1) -> "Tiles":
        """Prepare the finest tiles that fit that ``share`` of the time that is left."""
        from tellapart.search.tiles import Tiles

        tiles = Tiles.of(method, self.bench, self.training)
        return tiles.within(share * self.bench.left(), self.testing, self.cache)

    def planned(self, method: Method) -> Extractor:
        """Return a classical method's extractor, or raise if it does not suit the images."""
        from tellapart.classifiers.kernel_svm import KernelSVM, check_row_count
        from tellapart.search.method_views import planned

        if isinstance(method.classifier(0)[0], KernelSVM):
            check_row_count(len(self.training))
        return planned(method, self.look, self.bench, len(self.training))

    def classical(self, method: Method, extractor: Extractor) -> Iterator[Entrant]:
        """Read the features, and return an entrant for each setting of the classifier."""
        from tellapart.search.trials import trials_of

        features = self._read(extractor)
        trials = trials_of(method, extractor, features, Judge(self.labelled), self.bench)
        return (one._replace(backbone=self._backbone_of(method)) for one in trials)

    def network(self, method: Method, *, share: float = 1, reserve: float = 0) -> Entrant:
        """Train on that ``share`` of the time that is left beyond the ``reserve``."""
        from tellapart.search.network_fit import NetworkFit

        start, fit = time.perf_counter(), NetworkFit(self.bench, method)
        self._keep(fit.read(self.training))
        labelled = self.labelled._replace(plan=self.labelled.plan.first_part())
        deadline = time.perf_counter() + (self.bench.left() - reserve) * share
        name, judge = fit.train(labelled, deadline, len(self.testing)), Judge(labelled)
        scores, right = fit.held_out(lambda scores: judge(scores).right)
        return Entrant(
            name,
            method,
            time.perf_counter() - start,
            labelled.plan,
            scores,
            fit.built,
            right,
            tries=max(0, len(fit.history.scores) - 1),
            trained=Trained(fit.history.curve, fit.pictures, fit.finishes),
            backbone=self._backbone_of(method),
        )

    def _backbone_of(self, method: Method) -> str | None:
        weights = self.bench.weights
        return weights.name if weights and method.names("backbone", "tokens", "finetune") else None

    def _keep(self, readable: list[Entry], labelled: Labelled | None = None) -> None:
        if self._labelled is None:
            self._labelled, self.training = labelled or self.label(readable), readable
        elif [one.position for one in readable] != [one.position for one in self.training]:
            raise TellapartError("Some images changed or went away during the run. Train again.")

    def _read(self, extractor: Extractor) -> Array:
        from tellapart.search.method_views import learn, read_features, shortfall

        bench = self.bench
        learning = SECONDS_TO_LEARN * sum(step.learns for step in extractor.steps)
        short = max(0.0, learning - bench.left())
        if not short:
            learn(extractor, bench, self.training)
            short = shortfall(extractor, bench, self.training + self.testing, self.cache)
        if short:
            raise OutOfTimeError(short + 1)
        readable, features = read_features(extractor, bench, self.training, self.cache)
        self._keep(readable)
        return features
