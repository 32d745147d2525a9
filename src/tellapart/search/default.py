"""The default classifier: frozen views of each image, and an average of ridge heads on them."""

from dataclasses import dataclass, replace

import numpy as np

from tellapart.model.model import Member
from tellapart.search.built import Built
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Blend, MixSearch, fit_reduced
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.view_reader import ViewReader

REDUCED_WIDTH = 2048


@dataclass(frozen=True)
class DefaultFit:
    """One fit of the default classifier."""

    reader: ViewReader
    rng: np.random.Generator
    label: Labeller

    def __call__(self, entries: list[Entry]) -> tuple[Labelled, Built, Blend]:
        extractor, sample = self.reader.extractor, self.reader.sample(entries)
        part, features, views = self.label(sample.entries), sample.features, extractor.views
        search = MixSearch(features, views, part, self.rng, self.reader.ledger.progress)
        familiar = familiar_from(features, views, part.plan.groups)
        if not sample.rest:
            member, seconds = (
                Member(extractor, search.head()),
                search.blend.candidates[0].seconds,
            )
            return part, Built((member,), familiar, search.retrial, 2 * seconds), search.blend

        projection, first = search.projection(REDUCED_WIDTH), search.blend
        del search
        kept, reduced = self.reader.reduced(sample, projection)
        whole = self.label(kept)
        whole = whole._replace(plan=whole.plan.sampled(len(whole.classes)))
        head, second, retrial = fit_reduced(reduced, projection, whole, self.rng)
        seconds = sum(candidate.seconds for candidate in second.candidates)
        lucky = first.lucky * (whole.plan.judged.mean() if whole.plan.is_sampled else 1)
        second = second.after(lucky, first.optimism * len(part.entries) / len(kept))
        candidates = [candidate._replace(weight=0.0) for candidate in first.candidates]
        return (
            whole,
            Built(
                (Member(extractor, head),),
                familiar,
                None if whole.plan.is_sampled else retrial,
                seconds,
            ),
            replace(second, candidates=candidates + second.candidates),
        )
