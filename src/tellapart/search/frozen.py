"""The method ``ridge`` with its options: heads on the views of a frozen backbone."""

from dataclasses import dataclass, replace

from tellapart.core.cache import FeatureCache
from tellapart.core.errors import TellapartError
from tellapart.core.settings import OTHER_BACKBONES
from tellapart.features.default_views import default_extractor, meaning_extractor
from tellapart.features.extractor import Extractor
from tellapart.features.weights import find_weights
from tellapart.search.budget import MARGIN, fitting_seconds, reading_seconds, seconds_to_predict
from tellapart.search.built import Built
from tellapart.search.copies import fit_with_copies
from tellapart.search.default import DefaultFit
from tellapart.search.heads import Blend
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.method import Method
from tellapart.search.view_reader import ViewReader
from tellapart.search.workbench import Workbench


@dataclass(frozen=True)
class Frozen:
    method: Method
    bench: Workbench
    backbone: str | None
    extractor: Extractor

    @classmethod
    def default(cls, bench: Workbench, extractor: Extractor) -> "Frozen":
        return cls(
            Method.of("ridge"), bench, bench.weights.name if bench.weights else None, extractor
        )

    @classmethod
    def of(cls, method: Method, bench: Workbench) -> "Frozen":
        """Fetch and export what it needs."""
        settings, progress = method.settings, bench.ledger.progress
        conversion = replace(bench.conversion, size=settings.get("size", bench.sizes[0]))
        if (other := settings.get("backbone")) == "siglip":
            extractor = meaning_extractor(conversion, progress)
            return cls(method, bench, OTHER_BACKBONES[other], extractor)
        weights = find_weights(OTHER_BACKBONES[other], progress) if other else bench.weights
        if weights is None and "blocks" in settings:
            raise TellapartError("Blocks are those of a backbone, and --backbone is none.")
        blocks = settings.get("blocks")
        extractor = default_extractor(conversion, weights, bench.device, progress, blocks)
        return cls(method, bench, weights.name if weights else None, extractor)

    @property
    def name(self) -> str:
        is_sized = self.method.settings.get("backbone") != "siglip"
        return self.method.name({"size": self.extractor.conversion.size} if is_sized else {})

    def seconds(self, training: list[Entry], testing: list[Entry], cache: FeatureCache) -> float:
        """Predict the time to fit, and to score the test images."""
        needed = reading_seconds(self.extractor, training + testing, cache)
        needed += fitting_seconds(len(training))
        if copies := self.method.settings.get("copies", 0) * len(training):
            each = seconds_to_predict(self.extractor, training, cache) * (not self.extractor.runner)
            needed += copies * each + 1.5 * ((len(training) + copies) / 1000) ** 2
        return MARGIN * needed

    def fit(
        self, training: list[Entry], cache: FeatureCache, label: Labeller
    ) -> tuple[Labelled, Built, Blend]:
        reader, rng = ViewReader(self.extractor, cache, self.bench.ledger), self.bench.rng
        if copies := self.method.settings.get("copies"):
            return fit_with_copies(reader, training, copies, label, rng)
        return DefaultFit(reader, rng, label)(training)
