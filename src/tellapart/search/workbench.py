"""What every fit of one run shares: the conversion, the backbone, the device and the clock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from tellapart.core.cache import FeatureCache
from tellapart.core.checks import check_count
from tellapart.core.device import resolve_device
from tellapart.core.errors import TellapartError, WeightsUnavailableError
from tellapart.core.settings import DEFAULT_BACKBONE
from tellapart.data.conversion import ANY_BANDS, MAX_SIZE, Conversion, check_bands
from tellapart.data.depth import common_range
from tellapart.evaluation.metric import Metric
from tellapart.features.default_views import default_extractor
from tellapart.features.extractor import Extractor
from tellapart.features.weights import Weights, find_weights
from tellapart.search.budget import OWN_SIZES, SIZES, OutOfTimeError, extractor_within, too_small
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.method import Method
from tellapart.search.options import Options
from tellapart.search.view_reader import ViewReader

_LEAST_FOR_VIEWS = 32
_NEED_A_BACKBONE = {
    "tokens": "Tokens come from a backbone",
    "finetune": "Fine-tuning needs a backbone",
    "tiles": "Tiles are read by a backbone",
}
_PRETRAINED = ("ridge", "backbone", *_NEED_A_BACKBONE)


class Workbench:
    """Making one checks the options, so that a wrong one fails before any image is read.

    ``afterwards`` is what to do once the run's results are safe.
    """

    def __init__(
        self, options: Options, methods: list[Method], ledger: Ledger, started: float
    ) -> None:
        uses_backbone = any(method.names("default", *_PRETRAINED) for method in methods)
        for word, reason in _NEED_A_BACKBONE.items():
            if options.backbone is None and any(method.names(word) for method in methods):
                raise TellapartError(f"{reason}, and --backbone is none.")
        self._can_do_without = options.backbone == DEFAULT_BACKBONE and not any(
            method.names(*_PRETRAINED) for method in methods
        )
        Metric.of(options.metric)
        self.options, self.ledger, self.rng = options, ledger, np.random.default_rng(options.seed)
        self._end = started + (options.budget or np.inf) - ledger.progress.waited
        sizes = OWN_SIZES if options.backbone == DEFAULT_BACKBONE else SIZES
        sizes = sizes[sizes.index(SIZES[1]) :] if options.fast else sizes
        self.sizes = sizes if options.size is None else (options.size,)
        if uses_backbone:
            check_count("The size", self.sizes[0], _LEAST_FOR_VIEWS, MAX_SIZE)
        takes_any = all(method.is_network and not method.names("finetune") for method in methods)
        check_bands(options.bands, any_count=takes_any)
        self.bands = options.bands or (ANY_BANDS if takes_any else None)
        as_picture = options.bands if len(options.bands or ()) in (1, 3) else None
        self.conversion = Conversion(self.sizes[0], bands=as_picture)
        self._has_network = any(method.is_network for method in methods)
        if self._has_network and options.folds is not None:
            raise TellapartError("A network is judged on one held-out part, and takes no folds.")
        self._backbone = options.backbone if uses_backbone else None
        uses_device = (
            self._backbone is not None
            or self._has_network
            or any(method.is_whole and "backbone" in method.settings for method in methods)
        )
        if not uses_device and options.device not in ("auto", "cpu"):
            raise TellapartError(
                f"Without a backbone or a network, nothing can run on the device {options.device}."
            )
        self.device = resolve_device(options.device) if uses_device else "cpu"
        self.weights: Weights | None = None
        self.afterwards: list[Callable[[], None]] = []

    @property
    def deadline(self) -> float:
        """The `time.perf_counter` reading at which the budget ends, or infinity."""
        return self._end + self.ledger.progress.waited

    def left(self) -> float:
        return self.deadline - time.perf_counter()

    @contextmanager
    def keeping(self, seconds: float) -> Iterator[None]:
        """Bring the deadline forward meanwhile, and end any reading that passes it."""

        def check_time() -> None:
            if self.left() < 0:
                raise OutOfTimeError(0)

        before, self.ledger.check_time = self.ledger.check_time, check_time
        self._end -= seconds
        try:
            yield
        finally:
            self._end, self.ledger.check_time = self._end + seconds, before

    def prepare(self, training: list[Entry]) -> None:
        """Settle the range of deep images, and fetch the weights."""
        value_range = common_range(entry.value_range for entry in training if entry.value_range)
        if value_range:
            self.ledger.note(
                "Deep images are read from {:g} (black) to {:g} (white).".format(*value_range)
            )
        self.conversion = replace(self.conversion, value_range=value_range)
        if self._backbone is not None:
            try:
                self.weights = find_weights(self._backbone, self.ledger.progress)
            except WeightsUnavailableError as error:
                if not self._can_do_without:
                    raise
                self.ledger.missing_weights = str(error)
                self.ledger.progress.note(str(error))
                self.device = self.device if self._has_network else "cpu"

    def default_views(self, size: int) -> Extractor:
        conversion = replace(self.conversion, size=size)
        return default_extractor(conversion, self.weights, self.device, self.ledger.progress)

    def default_within(self, entries: list[Entry], cache: FeatureCache) -> Extractor:
        """Return the default views at the size that the budget allows."""
        if (budget := self.options.budget) is None:
            return self.default_views(self.sizes[0])
        try:
            extractor = extractor_within(self.left, self.sizes, self.default_views, entries, cache)
        except OutOfTimeError as error:
            raise too_small(budget, error.short, len(entries)) from None
        if (size := extractor.conversion.size) != self.sizes[0]:
            self.ledger.note(
                f"To keep to the budget, images are read at {size} pixels, not {self.sizes[0]}."
            )
        return extractor

    def reader(self, entries: list[Entry], cache: FeatureCache) -> ViewReader:
        return ViewReader(self.default_within(entries, cache), cache, self.ledger)
