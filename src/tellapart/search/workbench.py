"""What every fit of one run shares: the conversion, the backbone, the device and the clock."""

import time
from collections.abc import Callable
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
from tellapart.search.budget import SIZES, extractor_within
from tellapart.search.built import Built
from tellapart.search.default import DefaultFit
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry, Ledger
from tellapart.search.method import Method
from tellapart.search.options import Options
from tellapart.search.view_reader import ViewReader

_LEAST_FOR_VIEWS = 32
_PRETRAINED = ("ridge", "backbone", "tokens", "finetune")


class Workbench:
    """Making one checks the options, so that a wrong one fails before any image is read.

    ``deadline`` is the `time.perf_counter` reading at which the budget ends, or infinity.
    ``afterwards`` is what to do once the run's results are safe.
    """

    def __init__(
        self, options: Options, methods: list[Method], ledger: Ledger, started: float
    ) -> None:
        uses_backbone = any(method.names("default", *_PRETRAINED) for method in methods)
        if options.backbone is None and any(method.names("tokens") for method in methods):
            raise TellapartError("Tokens come from a backbone, and --backbone is none.")
        if options.backbone is None and any(method.names("finetune") for method in methods):
            raise TellapartError("Fine-tuning needs a backbone, and --backbone is none.")
        self._can_do_without = options.backbone == DEFAULT_BACKBONE and not any(
            method.names(*_PRETRAINED) for method in methods
        )
        Metric.of(options.metric)
        self.options, self.ledger, self.rng = options, ledger, np.random.default_rng(options.seed)
        self.deadline = started + (options.budget or np.inf)
        self.sizes = SIZES if options.size is None else (options.size,)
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
        uses_device = self._backbone is not None or self._has_network
        if not uses_device and options.device not in ("auto", "cpu"):
            raise TellapartError(
                f"Without a backbone or a network, nothing can run on the device {options.device}."
            )
        self.device = resolve_device(options.device) if uses_device else "cpu"
        self.weights: Weights | None = None
        self.afterwards: list[Callable[[], None]] = []

    def prepare(self, training: list[Entry]) -> None:
        """Settle the range of deep images, and fetch the weights."""
        value_range = common_range(entry.value_range for entry in training if entry.value_range)
        if value_range:
            self.ledger.note(
                "Deep images are read from {:g} (black) to {:g} (white).".format(*value_range)
            )
        self.conversion = replace(self.conversion, value_range=value_range)
        if self._backbone is not None:
            start = time.perf_counter()
            try:
                self.weights = find_weights(self._backbone, self.ledger.progress)
            except WeightsUnavailableError as error:
                if not self._can_do_without:
                    raise
                self.ledger.missing_weights = str(error)
                self.ledger.progress.note(str(error))
                self.device = self.device if self._has_network else "cpu"
            self.deadline += time.perf_counter() - start

    def default_views(self, size: int) -> Extractor:
        """Return the default classifier's extractor. A one-off export counts as no time."""
        start, conversion = time.perf_counter(), replace(self.conversion, size=size)
        extractor = default_extractor(conversion, self.weights, self.device, self.ledger.progress)
        self.deadline += time.perf_counter() - start
        return extractor

    def fit_default(
        self, training: list[Entry], testing: list[Entry], cache: FeatureCache, label: Labeller
    ) -> tuple[Labelled, Built, Blend]:
        return DefaultFit(self.reader(training + testing, cache), self.rng, label)(training)

    def reader(self, entries: list[Entry], cache: FeatureCache) -> ViewReader:
        """Return the reader of the default views, at the size that the budget allows."""
        if (budget := self.options.budget) is None:
            extractor = self.default_views(self.sizes[0])
        else:
            extractor = extractor_within(
                budget,
                self.deadline,
                self.sizes,
                self.default_views,
                entries,
                cache,
                self.ledger,
            )
        return ViewReader(extractor, cache, self.ledger)
