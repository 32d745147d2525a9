"""Reading a run's views: in full for a sample of the images, and reduced for all of them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tellapart.core.arrays import Floats
from tellapart.core.cache import FeatureCache, cache_key
from tellapart.core.row_file import RowFile
from tellapart.core.threads import batched
from tellapart.features.extractor import Extractor
from tellapart.search.ledger import Entry, Ledger, images_of
from tellapart.search.mixes import Projection

MOST_FOR_DUAL = 3000
"""Beyond this many images, the mix is chosen on a sample and fitted to all in the primal form."""
_PROJECTED_AT_ONCE = 256


class Sample(NamedTuple):
    """The readable images of a draw with their views, and the images that were not drawn."""

    entries: list[Entry]
    features: Floats
    rest: list[Entry]


@dataclass(frozen=True)
class ViewReader:
    extractor: Extractor
    cache: FeatureCache
    ledger: Ledger

    def sample(self, entries: list[Entry], most: int | None = None) -> Sample:
        """Read all entries or, of too many, a draw that takes from every class in turn.

        The draw goes by content, so that a rerun, even with more images, finds most of it cached.
        """
        drawn, rest, most = entries, [], most or MOST_FOR_DUAL
        if len(entries) > most:
            taken: dict[str, int] = {}
            turns = []
            for entry in sorted(entries, key=lambda entry: entry.fingerprint):
                taken[entry.label] = taken.get(entry.label, 0) + 1
                turns.append((taken[entry.label], entry))
            drawn = [entry for _, entry in sorted(turns, key=lambda turn: turn[0])[:most]]
            is_drawn = {id(entry) for entry in drawn}
            rest = [entry for entry in entries if id(entry) not in is_drawn]
        kept, features = list[Entry](), np.empty((len(drawn), self.extractor.width), np.float16)
        title = "Reading a sample" if rest else "Reading images"
        for entry, vector in self._views(drawn, self.cache, title):
            features[len(kept)] = vector
            kept.append(entry)
        return Sample(kept, features[: len(kept)], rest)

    def reduced(self, sample: Sample, projection: Projection) -> tuple[list[Entry], RowFile]:
        """Return all readable images, those of the sample first, with their projected views."""
        kept, reduced = list(sample.entries), RowFile(projection.matrix.shape[1])
        reduced.append(projection(sample.features))
        for entry, vector in self._projected(sample.rest, projection) if sample.rest else ():
            reduced.append(vector)
            kept.append(entry)
        return kept, reduced

    def _views(
        self, entries: list[Entry], cache: FeatureCache, title: str
    ) -> Iterator[tuple[Entry, Floats]]:
        vectors = self.extractor.stream(images_of(entries).named(), cache)
        return self.ledger.keep_readable(entries, vectors, title)

    def _projected(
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
