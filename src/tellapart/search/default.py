"""The default classifier: frozen views of each image, and an average of ridge heads on them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.threads import batched
from tellapart.features.extractor import Extractor
from tellapart.model.model import Member
from tellapart.search.built import Built
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Blend, MixSearch, Projection, fit_reduced
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry, Ledger, images_of

MOST_FOR_DUAL = 3000
"""Beyond this many images, the mix is chosen on a sample and fitted to all in the primal form."""
REDUCED_WIDTH = 2048
_PROJECTED_AT_ONCE = 256


@dataclass(frozen=True)
class DefaultFit:
    """One fit of the default classifier."""

    extractor: Extractor
    cache: FeatureCache
    ledger: Ledger
    rng: np.random.Generator
    label: Labeller

    def __call__(self, entries: list[Entry]) -> tuple[Labelled, Built, Blend]:
        sample = self._sample(entries)
        is_whole = len(sample) == len(entries)
        title = "Reading images" if is_whole else "Reading a sample"
        readable = list(self._views(sample, self.cache, title))
        part = self.label([entry for entry, _ in readable])
        features = np.stack([vector for _, vector in readable])
        del readable
        views = self.extractor.views
        search = MixSearch(features, views, part, self.rng, self.ledger.progress)
        familiar = familiar_from(features, views, part.plan.groups)
        if is_whole:
            member, seconds = (
                Member(self.extractor, search.head()),
                search.blend.candidates[0].seconds,
            )
            return part, Built(member, familiar, search.retrial, 2 * seconds), search.blend

        projection, first = search.projection(REDUCED_WIDTH), search.blend
        del search
        sampled = {id(entry) for entry in sample}
        rest = [entry for entry in entries if id(entry) not in sampled]
        reduced = np.empty((len(entries), projection.matrix.shape[1]), np.float16)
        reduced[: len(features)] = projection(features)
        kept = list(part.entries)
        for entry, vector in self._reduced(rest, projection):
            reduced[len(kept)] = vector
            kept.append(entry)
        whole = self.label(kept)
        head, second, retrial = fit_reduced(reduced[: len(kept)], projection, whole, self.rng)
        seconds = sum(candidate.seconds for candidate in second.candidates)
        # The sample's rows also chose the mix, so what that gained them is taken off as well.
        discount = max(0.0, 1 - first.lucky / max(second.corrected.sum(), 1))
        candidates = [candidate._replace(weight=0.0) for candidate in first.candidates]
        return (
            whole,
            Built(Member(self.extractor, head), familiar, retrial, seconds),
            replace(
                second,
                candidates=candidates + second.candidates,
                corrected=second.corrected * discount,
                optimism=second.optimism + first.optimism * len(part.entries) / len(kept),
            ),
        )

    def _sample(self, entries: list[Entry]) -> list[Entry]:
        """Return all entries or, of too many, a draw that takes from every class in turn.

        The draw goes by content, so that a rerun, even with more images, finds most of it cached.
        """
        if len(entries) <= MOST_FOR_DUAL:
            return entries
        taken: dict[str, int] = {}
        turns = []
        for entry in sorted(entries, key=lambda entry: entry.fingerprint):
            taken[entry.label] = taken.get(entry.label, 0) + 1
            turns.append((taken[entry.label], entry))
        return [entry for _, entry in sorted(turns, key=lambda turn: turn[0])[:MOST_FOR_DUAL]]

    def _views(
        self, entries: list[Entry], cache: FeatureCache, title: str
    ) -> Iterator[tuple[Entry, Floats]]:
        vectors = self.extractor.stream(images_of(entries).named(), cache)
        return self.ledger.keep_readable(entries, vectors, title)

    def _reduced(
        self, entries: list[Entry], projection: Projection
    ) -> Iterator[tuple[Entry, Floats]]:
        """Yield the projected views. A set too large for the cache stores only those."""
        fits = 2 * self.extractor.width * (len(entries) + MOST_FOR_DUAL) <= self.cache.limit
        digest = hashlib.sha256(projection.matrix.data).hexdigest()

        def key(entry: Entry) -> str:
            return cache_key(self.extractor.key(entry.fingerprint), digest)

        missing = []
        for entry in entries:
            if not fits and (stored := self.cache.get(key(entry))):
                yield entry, np.frombuffer(stored, "<f2")
            else:
                missing.append(entry)
        views = self._views(missing, self.cache if fits else FeatureCache(), "Reading images")
        for block in batched(views, _PROJECTED_AT_ONCE):
            projected = projection(np.stack([vector for _, vector in block]))
            for (entry, _), vector in zip(block, projected, strict=True):
                if not fits:
                    self.cache.put(key(entry), vector.tobytes())
                yield entry, vector
