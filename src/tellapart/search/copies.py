"""Ridge heads that learn from changed copies of the training images too."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tellapart.classifiers.ridge import fit_dual
from tellapart.core.arrays import Floats, Ints, Pixels
from tellapart.core.errors import ImageError, TellapartError
from tellapart.core.threads import map_quick
from tellapart.data.conversion import Conversion
from tellapart.data.jitter import jittered
from tellapart.data.source import Content
from tellapart.evaluation.folds import FoldPlan
from tellapart.model.model import Member
from tellapart.search.built import Built
from tellapart.search.catalogue import PENALTIES
from tellapart.search.familiar import familiar_from
from tellapart.search.heads import Blend, MixSearch, blend
from tellapart.search.labelled import Labelled, Labeller
from tellapart.search.ledger import Entry
from tellapart.search.mixes import centred_head
from tellapart.search.scales import feature_scales
from tellapart.search.view_reader import ViewReader

MOST_ROWS = 6000


def fit_with_copies(
    reader: ViewReader, entries: list[Entry], copies: int, label: Labeller, rng: np.random.Generator
) -> tuple[Labelled, Built, Blend]:
    """The images themselves choose the mix. A copy is held out with its image, unscored."""
    if (1 + copies) * len(entries) > MOST_ROWS:
        raise TellapartError(f"Images and their copies may be {MOST_ROWS:,} in all. Ask for fewer.")
    extractor, sample = reader.extractor, reader.sample(entries)
    labelled, count = label(sample.entries), len(sample.entries)
    (_, classes, truth, plan, metric), views = labelled, extractor.views
    search = MixSearch(sample.features, views, labelled, rng, reader.ledger.progress)
    mix, first = search.average(), search.blend
    del search
    rows = np.empty(((1 + copies) * count, extractor.width), np.float32)
    rows[:count] = sample.features
    for row, vector in enumerate(_copies(reader, sample.entries, copies), count):
        rows[row] = vector
    rows -= (mean := rows.mean(axis=0))
    scales = feature_scales(np.einsum("nd,nd->d", rows, rows) / len(rows), views)
    for name, view in views.items():
        scales[view] *= np.sqrt(mix[name])
    rows *= scales

    start, images = time.perf_counter(), np.arange(count)
    origins = np.append(images, images.repeat(copies))
    gram, targets = rows @ rows.T, np.eye(len(classes), dtype=np.float32)[truth[origins]]
    folds, penalties = _with_copies(plan, origins).left_out(), PENALTIES[1:]
    fits = [fit_dual(gram, targets, penalty, *folds) for penalty in penalties]
    seconds = {f"penalty {one:g}": (time.perf_counter() - start) / len(fits) for one in penalties}
    scores = np.array([fit.held_out[:count][plan.judged] for fit in fits])
    result = blend(seconds, scores, truth, plan, metric, rng)
    coefficients = np.tensordot(result.weights, [fit.coefficients for fit in fits], 1)
    weights = (rows.T @ coefficients.astype(np.float32)) * scales[:, None]
    member = Member(extractor, centred_head(weights, mean, targets.mean(axis=0)))
    built = Built((member,), familiar_from(sample.features, views, plan.groups))
    return labelled, built, result.after(first.lucky, first.optimism)


def _with_copies(plan: FoldPlan, origins: Ints) -> FoldPlan:
    kept = plan.trained_on and tuple(np.flatnonzero(np.isin(origins, x)) for x in plan.trained_on)
    return FoldPlan(
        plan.groups[origins], plan.folds[origins], plan.judged[origins], trained_on=kept
    )


def _copies(reader: ViewReader, entries: list[Entry], copies: int) -> Iterator[Floats]:
    """An image's copies follow from its content, so that a later run finds them in the cache."""
    conversion = reader.extractor.conversion

    def changed(entry: Entry) -> list[Pixels]:
        pixels = conversion(Content.of(entry.row.source, entry.name))
        rng = np.random.default_rng(int(entry.fingerprint, 16))
        return [jittered(pixels, rng) for _ in range(copies)]

    plain = replace(reader.extractor, conversion=Conversion(conversion.size))
    images = ((pixels, "a copy") for own in map_quick(changed, entries) for pixels in own)
    vectors = plain.stream(images, reader.cache)
    for vector in reader.ledger.progress.track(vectors, copies * len(entries), "Reading copies"):
        reader.ledger.check_time()
        if isinstance(vector, ImageError):
            raise vector
        yield vector
